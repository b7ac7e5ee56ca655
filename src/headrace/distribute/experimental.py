"""The parts of `tf.distribute` that TensorFlow calls experimental."""

from headrace.distribute._strategies import CentralStorageStrategy, ValueContext
from headrace.distribute._tpu import TPUStrategy

__all__ = ["CentralStorageStrategy", "TPUStrategy", "ValueContext"]
