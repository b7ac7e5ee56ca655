"""The conversion of Python control flow that `tf.function` applies."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
