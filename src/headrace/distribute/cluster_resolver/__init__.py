"""Descriptions of a cluster, and of this task's place in it."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
