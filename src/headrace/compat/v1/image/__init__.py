"""Images, with the signatures of TensorFlow 1."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
