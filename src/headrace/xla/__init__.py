"""Asking for the XLA compiler."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
