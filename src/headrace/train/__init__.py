"""Checkpoints, and the messages of training data."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
