"""Functions of sparse tensors, with TensorFlow 1's arguments."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
