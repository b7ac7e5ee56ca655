"""TensorFlow 1's names. Any name that it shares with TensorFlow 2 comes from there."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
