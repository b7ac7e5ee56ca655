"""Where a program spends its time, op by op."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
