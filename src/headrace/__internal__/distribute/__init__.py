"""What optimizers ask of strategies."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
