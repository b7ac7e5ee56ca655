"""Turns the short forms that functions accept into what ops take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import normalize_axis, rank_of, shape_of
from headrace._engine.ops._windows import is_channels_first, join_axes

_FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


def either(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that has two names."""
    if old_value is None:
        return value
    if value is not None:
        raise ValueError(f"Cannot specify both {old_name!r} and {name!r}.")
    return old_value


def format_for(spatial: int, data_format: str | None) -> str:
    """The data format for this many spatial axes that has its channels where the given one has."""
    if spatial not in _FORMATS:
        raise ValueError(f"The input must have 1, 2 or 3 spatial axes, got {spatial}.")
    if data_format is None:
        return _FORMATS[spatial][0]
    if data_format != "NHC" and not any(data_format in pair for pair in _FORMATS.values()):
        raise ValueError(f"data_format must be one of {_FORMATS[spatial]}, got {data_format!r}.")
    return _FORMATS[spatial][is_channels_first(data_format)]


def per_axis(value: Any, data_format: str, name: str) -> list[Any]:
    """One entry per axis, from one for all spatial axes, one for each of them, or a full list."""
    spatial = len(data_format) - 2
    values = [1] if value is None else list(value) if getattr(value, "__len__", None) else [value]
    if len(values) == spatial + 2:
        return values
    if len(values) not in (1, spatial):
        raise ValueError(f"{name} must have 1, {spatial} or {spatial + 2} entries, got {value}.")
    return join_axes(1, values * (spatial // len(values)), 1, data_format)


def padding_attrs(padding: Any) -> dict[str, Any]:
    """The attributes for 'SAME', 'VALID' or a pair of sizes per axis."""
    if isinstance(padding, (str, bytes)):
        return {"padding": padding}
    if not isinstance(padding, (list, tuple)) or any(
        not isinstance(pair, (list, tuple)) or len(pair) != 2 for pair in padding
    ):
        raise ValueError(f"padding must be 'SAME', 'VALID' or a pair per axis, got {padding!r}.")
    return {"padding": "EXPLICIT", "explicit_paddings": [size for pair in padding for size in pair]}


def height_axis(data_format: str) -> int:
    """Where a 1-D image gets the axis of size 1 that makes it 2-D."""
    return 2 if is_channels_first(data_format) else 1


def with_height(values: Any, data_format: str, entry: Any = 1) -> Any:
    """A per-axis list for a 1-D image, as one for the 2-D image. Names of paddings pass."""
    if isinstance(values, str):
        return values
    axis = height_axis(data_format)
    return [*values[:axis], entry, *values[axis:]]


def with_one_batch_axis(
    function: Callable[[Tensor], Tensor], x: Tensor, inner_rank: int, name: str | None = None
) -> Tensor:
    """Apply a function of [batch, *inner] to a tensor with any number of leading axes."""
    shape = shape_of(x)
    outer, inner = shape[:-inner_rank], shape[-inner_rank:]
    y = function(raw.Reshape(x, raw.ConcatV2([raw.Prod(outer, 0, keep_dims=True), inner], 0)))
    result = raw.Reshape(y, raw.ConcatV2([outer, shape_of(y)[1:]], 0), name=name)
    result.set_shape(x.shape[:-inner_rank] + y.shape[1:])
    return result


def is_last_axis(x: Tensor, axis: Any) -> bool:
    """Whether `axis`, where None means the last, is known to be the last axis of `x`."""
    if axis is None or isinstance(axis, Tensor):
        return axis is None
    rank = x.shape.rank
    return axis == -1 or (rank is not None and normalize_axis(axis, rank) == rank - 1)


def move_axis_last(x: Tensor, axis: Any) -> tuple[Tensor, Tensor]:
    """`x` with an axis moved to the end, and the permutation that did so."""
    rank = rank_of(x)
    axis = (raw.Cast(axis, DstT="int32") if isinstance(axis, Tensor) else axis) % rank
    order = raw.ConcatV2([raw.Range(0, axis, 1), raw.Range(axis + 1, rank, 1), [axis]], 0)
    return raw.Transpose(x, order), order
