"""Hands parts of a graph to an accelerator."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
