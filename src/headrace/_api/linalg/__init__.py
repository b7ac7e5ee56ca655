"""The parts of `tf.linalg` and `tf.signal` that the top level repeats, and histograms."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
