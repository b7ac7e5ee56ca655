"""Metrics that accumulate in local variables. Each returns its value and an update."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
