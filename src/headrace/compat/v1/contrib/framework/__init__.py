"""Argument scopes, and helpers for a model's variables."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
