"""The base class of what acts as a tensor."""

from headrace._engine.core.operators import TensorValued as Tensor

__all__ = ["Tensor"]
