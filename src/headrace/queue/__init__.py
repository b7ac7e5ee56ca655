"""Queues of tensors, which threads fill and empty."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
