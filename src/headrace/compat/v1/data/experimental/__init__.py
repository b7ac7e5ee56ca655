"""`tf.data.experimental`, whose sources also make iterators for a Session."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
