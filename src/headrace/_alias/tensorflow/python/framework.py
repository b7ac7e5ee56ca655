"""The tensor classes."""

from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.tensor import RaggedTensor

__all__ = ["RaggedTensor", "SparseTensor", "Tensor"]
