"""TF-Slim: the layers and helpers of `tf.contrib` under one name."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
