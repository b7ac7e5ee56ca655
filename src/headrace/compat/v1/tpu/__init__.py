"""TensorFlow 1's way to run a computation on TPU cores."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
