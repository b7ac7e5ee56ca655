"""The names that TensorFlow keeps for Keras and other libraries."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
