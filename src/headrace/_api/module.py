"""`tf.Module`."""

from headrace._engine.tracking.module import Module

__all__ = ["Module"]
