"""Making, reshaping, joining and picking from tensors."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
