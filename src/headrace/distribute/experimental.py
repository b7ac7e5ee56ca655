"""The parts of `tf.distribute` that TensorFlow calls experimental."""

from headrace.distribute._strategies import CentralStorageStrategy, ValueContext

__all__ = ["CentralStorageStrategy", "ValueContext"]
