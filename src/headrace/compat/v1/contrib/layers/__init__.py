"""Layers as functions that take defaults from `arg_scope`."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
