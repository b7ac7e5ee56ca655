"""Less common work on windows and blocks: dilated and fractional pooling, and morphology."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._api.arrays import required_space_to_batch_paddings
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import shape_of
from headrace._engine.ops._seeds import seed_attrs
from headrace._engine.ops._windows import is_channels_first, split_axes
from headrace.nn._arguments import format_for, per_axis
from headrace.nn._pooling import avg_pool, max_pool

__all__ = [
    "depth_to_space", "dilation2d", "erosion2d", "fractional_avg_pool", "fractional_max_pool",
    "pool", "space_to_depth", "with_space_to_batch",
]  # fmt: skip


def space_to_depth(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Move each square block of an image into the channels of one pixel."""
    return raw.SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def depth_to_space(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Spread the channels of each pixel over a square block."""
    return raw.DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)


def with_space_to_batch(
    input: Any,
    dilation_rate: Any,
    padding: Any,
    op: Callable[..., Tensor],
    filter_shape: Any = None,
    spatial_dims: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """Dilate `op(input, num_spatial_dims, padding)` by running it on interleaved sub-grids."""
    x, rates = convert_to_tensor(input), static_value(convert_to_tensor(dilation_rate))
    if rates is None or rates.ndim != 1 or (rates < 1).any():
        raise ValueError(f"dilation_rate must be a known list of numbers from 1: {dilation_rate}.")
    if (rates == 1).all():
        return op(x, len(rates), padding)
    first = 2 if is_channels_first(data_format or "") else 1
    axes = list(range(first, first + len(rates)) if spatial_dims is None else spatial_dims)
    if axes != sorted(set(axes)) or axes[0] < 1 or len(axes) != len(rates):
        raise ValueError(f"spatial_dims must be {len(rates)} rising axes from 1, got {axes}.")
    # Spreads one value per spatial axis over all axes from 1 to the last spatial one.
    spread = np.eye(axes[-1] + 1, dtype=np.int32)[1:, axes]
    base: Any = None
    if padding == "SAME":
        if filter_shape is None:
            raise ValueError("filter_shape must be given for padding='SAME'.")
        window = raw.Cast(filter_shape, DstT="int32")[: len(rates)]
        total = raw.Sum(spread * ((window - 1) * rates.astype(np.int32)), 1)
        base = raw.Pack([total // 2, total - total // 2], axis=1)
    elif not isinstance(padding, str):
        base = padding[1 : axes[-1] + 1]
    elif padding != "VALID":
        raise ValueError(f"padding must be 'SAME', 'VALID' or a pair per axis, got {padding!r}.")
    block = (spread @ (rates - 1) + 1).astype(np.int32)
    paddings, crops = required_space_to_batch_paddings(shape_of(x)[1 : axes[-1] + 1], block, base)
    return raw.BatchToSpaceND(
        op(raw.SpaceToBatchND(x, block, paddings), len(rates), "VALID"), block, crops
    )


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The 'MAX' or 'AVG' of each window, over as many spatial axes as `window_shape` has."""
    if pooling_type not in ("MAX", "AVG"):
        raise ValueError(f"pooling_type must be 'MAX' or 'AVG', got {pooling_type!r}.")
    data_format = format_for(len(window_shape), data_format)
    steps, rates = (
        split_axes(per_axis(values, data_format, what), data_format)[1]
        for values, what in ((strides, "strides"), (dilations, "dilations"))
    )
    if max(rates) > 1 and (max(steps) > 1 or padding == "SAME"):
        raise ValueError("Dilated pooling needs strides of 1 and padding='VALID'.")
    function = max_pool if pooling_type == "MAX" else avg_pool
    with op_scope(name, f"{pooling_type.lower()}_pool") as scope:

        def undilated(x: Tensor, _: int, padding: str) -> Tensor:
            return function(x, window_shape, steps, padding, data_format, scope)

        return with_space_to_batch(input, rates, padding, undilated, data_format=data_format)


def dilation2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """For each window and channel, the maximum of the input plus filters [height, width, in]."""
    if data_format != "NHWC":
        raise ValueError(f"Morphology takes only data_format='NHWC', got {data_format!r}.")
    return raw.Dilation2D(
        input, filters, strides=strides, rates=dilations, padding=padding, name=name
    )


def erosion2d(
    value: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """For each window and channel, the minimum of the input less the mirrored filters."""
    with op_scope(name, "erosion2d") as scope:
        value, filters = raw.Dilation2D.convert_inputs((value, filters), {})
        mirrored = raw.ReverseV2(filters, [0, 1])
        return raw.Neg(
            dilation2d(-value, mirrored, strides, padding, data_format, dilations, scope)
        )


def _fractional(
    op: OpDef, value: Any, ratio: Any, seed: int, name: str | None, **attrs: Any
) -> Any:
    seeds = seed_attrs(seed) if seed else {}
    ratios = per_axis(ratio, "NHWC", "pooling_ratio")
    if ratios[0] != 1 or ratios[3] != 1:
        raise ValueError(f"The first and last pooling ratios must be 1, got {ratio}.")
    return op(value, pooling_ratio=ratios, deterministic=bool(seed), name=name, **seeds, **attrs)


def fractional_max_pool(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: bool = False,
    overlapping: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> Any:
    """The maxima of random regions that shrink an image by a ratio, and the regions' edges."""
    options = {"pseudo_random": pseudo_random, "overlapping": overlapping}
    return _fractional(raw.FractionalMaxPool, value, pooling_ratio, seed, name, **options)


def fractional_avg_pool(
    value: Any,
    pooling_ratio: Any,
    pseudo_random: bool = False,
    overlapping: bool = False,
    seed: int = 0,
    name: str | None = None,
) -> Any:
    """The means of random regions that shrink an image by a ratio, and the regions' edges."""
    options = {"pseudo_random": pseudo_random, "overlapping": overlapping}
    return _fractional(raw.FractionalAvgPool, value, pooling_ratio, seed, name, **options)
