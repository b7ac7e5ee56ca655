"""NumPy's functions on tensors, with NumPy's rules for dtypes. They trace and have gradients."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
