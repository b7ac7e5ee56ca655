"""Arithmetic, elementary and special functions, reductions and segment ops."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
