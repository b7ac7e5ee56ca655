"""The exceptions that ops raise, and their status codes."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
