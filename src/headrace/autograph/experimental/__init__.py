"""Ways to steer AutoGraph from inside a program."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
