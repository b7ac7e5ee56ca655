"""Summaries as nodes of a graph, and the writer for their values."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
