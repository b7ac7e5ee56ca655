"""Types for annotations and isinstance checks."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
