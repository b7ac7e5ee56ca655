"""Input and output, with TensorFlow 1's signatures."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
