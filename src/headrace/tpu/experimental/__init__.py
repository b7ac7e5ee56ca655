"""Setting up TPU cores, and assigning replicas to them."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
