"""Array functions with TensorFlow 1's names, argument orders and old argument names."""

from __future__ import annotations

from typing import Any

from headrace._api import arrays
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor, convert_to_tensor_or_composite
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ragged.overloads import accepts_ragged
from headrace.math._ranking import invert_permutation
from headrace.quantization import (
    dequantize,
    fake_quant_with_min_max_args,
    fake_quant_with_min_max_args_gradient,
    fake_quant_with_min_max_vars,
    fake_quant_with_min_max_vars_gradient,
    fake_quant_with_min_max_vars_per_channel,
    fake_quant_with_min_max_vars_per_channel_gradient,
    quantize,
)

__all__ = [
    "batch_gather", "batch_to_space", "batch_to_space_nd", "boolean_mask", "depth_to_space",
    "dequantize", "expand_dims", "fake_quant_with_min_max_args",
    "fake_quant_with_min_max_args_gradient", "fake_quant_with_min_max_vars",
    "fake_quant_with_min_max_vars_gradient", "fake_quant_with_min_max_vars_per_channel",
    "fake_quant_with_min_max_vars_per_channel_gradient", "gather", "gather_nd",
    "invert_permutation", "lin_space", "ones_like", "pad", "quantize", "quantize_v2",
    "reverse_sequence", "reverse_v2", "setdiff1d", "shape", "size", "space_to_batch",
    "space_to_depth", "squeeze", "tensor_scatter_add", "tensor_scatter_sub",
    "tensor_scatter_update", "to_bfloat16", "to_complex128", "to_complex64", "to_double",
    "to_float", "to_int32", "to_int64", "transpose", "where", "where_v2", "zeros_like",
]  # fmt: skip

batch_to_space_nd = arrays.batch_to_space
lin_space = arrays.linspace
reverse_v2 = arrays.reverse
tensor_scatter_add = arrays.tensor_scatter_nd_add
tensor_scatter_sub = arrays.tensor_scatter_nd_sub
tensor_scatter_update = arrays.tensor_scatter_nd_update
where_v2 = arrays.where


def either(**spellings: Any) -> Any:
    """The value of an argument that has a new and an old name, of which one may be given."""
    given = [value for value in spellings.values() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Cannot specify both {' and '.join(map(repr, spellings))}.")
    return given[0] if given else None


def _to(dtype: dtypes.DType, default_name: str) -> Any:
    def function(x: Any, name: str = default_name) -> Any:
        return arrays.cast(x, dtype, name)

    function.__name__ = function.__qualname__ = f"to_{default_name[2:].lower()}"
    function.__doc__ = f"Cast to {dtype.name}."
    return function


to_float = _to(dtypes.float32, "ToFloat")
to_double = _to(dtypes.float64, "ToDouble")
to_int32 = _to(dtypes.int32, "ToInt32")
to_int64 = _to(dtypes.int64, "ToInt64")
to_bfloat16 = _to(dtypes.bfloat16, "ToBFloat16")
to_complex64 = _to(dtypes.complex64, "ToComplex64")
to_complex128 = _to(dtypes.complex128, "ToComplex128")


def shape(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """The shape as a vector."""
    return arrays.shape(input, out_type, name)


def size(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """The number of elements."""
    return arrays.size(input, out_type, name)


def zeros_like(tensor: Any, dtype: Any = None, name: Any = None, optimize: bool = True) -> Any:
    """Zeros in the shape of `tensor`. Without `optimize`, its static shape is not trusted."""
    if optimize:
        return arrays.zeros_like(tensor, dtype, name)
    tensor = convert_to_tensor(tensor)
    return arrays.zeros(raw.Shape(tensor), dtype or tensor.dtype, name or "zeros_like")


def ones_like(tensor: Any, dtype: Any = None, name: Any = None, optimize: bool = True) -> Any:
    """Ones in the shape of `tensor`. Without `optimize`, its static shape is not trusted."""
    if optimize:
        return arrays.ones_like(tensor, dtype, name)
    tensor = convert_to_tensor(tensor)
    return arrays.ones(raw.Shape(tensor), dtype or tensor.dtype, name or "ones_like")


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """Insert an axis of size 1."""
    axis = either(axis=axis, dim=dim)
    if axis is None:
        raise ValueError("tf.expand_dims needs an axis.")
    return arrays.expand_dims(input, axis, name)


def squeeze(input: Any, axis: Any = None, name: Any = None, squeeze_dims: Any = None) -> Tensor:
    """Drop the given axes of size 1, or all such axes."""
    return arrays.squeeze(input, either(axis=axis, squeeze_dims=squeeze_dims), name)


def transpose(a: Any, perm: Any = None, name: str = "transpose", conjugate: bool = False) -> Tensor:
    """Reorder the axes. By default, reverse them."""
    return arrays.transpose(a, perm, conjugate, name)


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: Any = None, constant_values: Any = 0
) -> Tensor:
    """Add a [before, after] border to each axis."""
    return arrays.pad(tensor, paddings, mode, constant_values, name)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """Reverse the first `seq_lengths[i]` steps of each sequence `i` of a batch."""
    seq_axis = either(seq_axis=seq_axis, seq_dim=seq_dim)
    batch_axis = either(batch_axis=batch_axis, batch_dim=batch_dim)
    return arrays.reverse_sequence(input, seq_lengths, seq_axis, batch_axis, name)


@accepts_ragged("elementwise.where_rows")
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Like `where_v2` without broadcasting, except that a vector of conditions picks rows."""
    if x is None or y is None:
        return arrays.where(condition, x, y, name)
    return raw.Select(condition, x, y, name=name)


def boolean_mask(tensor: Any, mask: Any, name: str = "boolean_mask", axis: Any = None) -> Tensor:
    """Keep the slices where `mask` is true."""
    return arrays.boolean_mask(tensor, mask, axis, name)


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """The slices at `indices` along an axis."""
    return arrays.gather(params, indices, validate_indices, axis, batch_dims, name)


def gather_nd(
    params: Any, indices: Any, name: Any = None, batch_dims: int = 0, bad_indices_policy: str = ""
) -> Tensor:
    """The slices at the coordinates that the last axis of `indices` holds."""
    return arrays.gather_nd(params, indices, batch_dims, name, bad_indices_policy)


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """A gather in which all but the last axis of `indices` are batch axes."""
    indices = convert_to_tensor_or_composite(indices, name="indices")
    return arrays.gather(params, indices, batch_dims=len(indices.shape) - 1, name=name)


def setdiff1d(x: Any, y: Any, index_dtype: Any = dtypes.int32, name: str | None = None) -> Any:
    """The elements of the vector `x` that are not in `y`, and their indices."""
    return raw.ListDiff(x, y, out_idx=index_dtype, name=name)


def space_to_batch(
    input: Any, paddings: Any, block_size: Any = None, name: Any = None, block_shape: Any = None
) -> Tensor:
    """Pad images, and make each position within a square block an entry of the batch."""
    side = either(block_size=block_size, block_shape=block_shape)
    return arrays.space_to_batch(input, [side, side], paddings, name)


def batch_to_space(
    input: Any, crops: Any, block_size: Any, name: Any = None, block_shape: Any = None
) -> Tensor:
    """Undo `space_to_batch`."""
    side = either(block_size=block_size, block_shape=block_shape)
    return arrays.batch_to_space(input, [side, side], crops, name)


def space_to_depth(input: Any, block_size: int, name: Any = None, data_format: str = "NHWC") -> Any:
    """Move square blocks of pixels into the channels."""
    return raw.SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(input: Any, block_size: int, name: Any = None, data_format: str = "NHWC") -> Any:
    """Spread channels out into square blocks of pixels."""
    return raw.DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)


def quantize_v2(
    input: Any,
    min_range: Any,
    max_range: Any,
    T: Any,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    narrow_range: bool = False,
    axis: int | None = None,
    ensure_minimum_range: float = 0.01,
) -> Any:
    """`quantize`, with another order of arguments."""
    options = mode, round_mode, name, narrow_range, axis, ensure_minimum_range
    return quantize(input, min_range, max_range, T, *options)
