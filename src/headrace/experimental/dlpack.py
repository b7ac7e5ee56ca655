"""Tensors to and from other array libraries. Both directions copy, as tensors never change."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.tensor import EagerTensor, Tensor

__all__ = ["from_dlpack", "to_dlpack"]


class _Producer:
    """NumPy asks an object for a capsule, and takes none directly."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def to_dlpack(tf_tensor: Any) -> Any:
    """A DLPack capsule with the value of an eager tensor."""
    tensor = convert_to_tensor(tf_tensor)
    if not isinstance(tensor, EagerTensor):
        raise errors.InvalidArgumentError.of(f"to_dlpack needs an eager tensor, got {tensor!r}.")
    return tensor.__dlpack__()


def from_dlpack(dlcapsule: Any) -> Tensor:
    """A tensor from a DLPack capsule of host memory, or from an array that can make one."""
    producer = dlcapsule if hasattr(dlcapsule, "__dlpack__") else _Producer(dlcapsule)
    try:
        array = np.from_dlpack(producer)
    except (ValueError, RuntimeError, BufferError) as error:
        raise errors.InvalidArgumentError.of(
            "from_dlpack takes a DLPack capsule of host memory with a NumPy dtype, and each "
            f"only once. {error}"
        ) from None
    return convert_to_tensor(array)
