"""What the kernels and gradients of the mathematical ops share."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.extras import install_advice
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import int_vector

# Adding this many float32 values one by one can lose 0.2%, and millions of them everything.
LONG_SUM = 1 << 16


def is_narrow_float(dtype: np.dtype) -> bool:
    """Whether arrays of this dtype hold floats of fewer than 32 bits."""
    return dtype.itemsize < 4 and dtype.kind in "fV"


def widened(x: np.ndarray) -> np.ndarray:
    """`x` in at least 32 bits if it holds floats, so that a result is rounded only once."""
    return x.astype(np.float32) if is_narrow_float(x.dtype) else x


def in_float32(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel that widens its narrow inputs first."""
    return lambda *inputs: kernel(*map(widened, inputs))


def lowest(dtype: np.dtype) -> Any:
    """The value that no maximum is below."""
    return np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf


def highest(dtype: np.dtype) -> Any:
    """The value that no minimum is above."""
    return np.iinfo(dtype).max if dtype.kind in "iu" else np.inf


def truncated_quotient(x: Any, y: Any) -> np.ndarray:
    """The quotient of integers, rounded towards zero."""
    return (x - np.fmod(x, y)) // y


def scipy_module(name: str) -> Any:
    """A module of SciPy, which is an extra."""
    try:
        return importlib.import_module(f"scipy.{name}")
    except ImportError:
        raise errors.UnimplementedError.of(
            f"this op needs SciPy. {install_advice('scipy')}"
        ) from None


def cast(x: Tensor, dtype: dtypes.DType) -> Tensor:
    """`x` in this dtype, with no op if it has it already."""
    return x if x.dtype is dtype else raw.Cast(x, DstT=dtype)


def masked(mask: Tensor, x: Tensor) -> Tensor:
    """`x` where the mask is true and zero elsewhere, even if `x` is not finite there."""
    return raw.SelectV2(mask, x, 0)


def size_along(x: Tensor, axis: Any) -> Any:
    """The size of an axis: an int if it is known, else an int32 tensor."""
    sizes = x.shape.sizes
    size = sizes[axis] if sizes is not None and isinstance(axis, (int, np.integer)) else None
    return raw.Shape(x)[axis] if size is None else size


def sizes_between(x: Tensor, start: int | None, stop: int | None) -> Tensor:
    """A slice of the shape as a tensor, which is a constant if these sizes are known."""
    sizes: Any = None if x.shape.sizes is None else x.shape.sizes[start:stop]
    return raw.Shape(x)[start:stop] if sizes is None or None in sizes else int_vector(sizes)


def transposed(x: Tensor, name: str | None = None) -> Tensor:
    """`x` with its last two axes swapped."""
    rank = x.shape.rank
    if rank is not None:
        return raw.Transpose(x, [*range(rank - 2), rank - 1, rank - 2], name=name)
    count = raw.Rank(x)
    order = raw.ConcatV2([raw.Range(0, count - 2, 1), [count - 1, count - 2]], 0)
    return raw.Transpose(x, order, name=name)
