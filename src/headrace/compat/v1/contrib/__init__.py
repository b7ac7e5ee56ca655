"""The most used parts of TensorFlow 1's `tf.contrib`."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
