"""Whether TensorFlow 2's behaviour is on."""

from headrace._api.behaviour import tf2_enabled as enabled

__all__ = ["enabled"]
