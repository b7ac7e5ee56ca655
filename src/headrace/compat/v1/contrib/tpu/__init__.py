"""The older home of the TPU functions."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
