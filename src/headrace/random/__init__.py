"""Random numbers, from the same streams as TensorFlow's."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
