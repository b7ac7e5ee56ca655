"""What tutorial programs import from `tensorflow.examples`."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
