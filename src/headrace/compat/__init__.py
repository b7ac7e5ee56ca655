"""The TensorFlow 1 API, and helpers for code that serves both versions."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
