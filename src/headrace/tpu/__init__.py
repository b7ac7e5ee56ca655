"""The TPU cores of this machine."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
