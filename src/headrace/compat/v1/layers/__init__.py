"""Layers whose variables live in variable scopes, as classes and as functions."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
