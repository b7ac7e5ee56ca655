"""TensorFlow 1's SavedModels, which hold a Session's graph."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
