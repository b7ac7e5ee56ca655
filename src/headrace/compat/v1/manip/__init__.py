"""An old home of some functions that rearrange tensors."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
