"""Recurrent cells: one step of a recurrent network."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
