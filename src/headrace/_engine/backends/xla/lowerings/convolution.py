"""Convolutions and their two gradients, which are their transposes."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    transposed_map,
)
from headrace._engine.ops._nn_rules import check_shape
from headrace._engine.ops._windows import join_axes, split_axes
from headrace._engine.ops.convolution import Convolution


def _convolve(rules: Convolution, x: Value, filters: Value, attrs: dict[str, Any]) -> Value:
    windows, shape = rules.lay(x.shape, filters.shape, attrs)
    if 0 in shape or not x.size or not filters.size:
        return jnp.zeros(shape, x.dtype)
    if rules.depthwise:
        filters = filters.reshape(*filters.shape[:-2], 1, -1)
    layout = attrs["data_format"]
    return lax.conv_general_dilated(
        x,
        filters,
        windows.strides,
        list(zip(windows.before, windows.after, strict=True)),
        rhs_dilation=windows.dilations,
        dimension_numbers=(layout, "DHWIO"[-rules.rank :], layout),
        feature_group_count=split_axes(x.shape, layout)[2] // filters.shape[-2],
    )


def _by_input(
    rules: Convolution, sizes: Any, filters: Value, dy: Value, attrs: dict[str, Any]
) -> Value:
    if len(sizes) == 2 and rules.rank == 4:
        sizes = join_axes(len(dy), sizes, filters.shape[-2], attrs["data_format"])
    check_shape("out_backprop", dy.shape, rules.lay(sizes, filters.shape, attrs)[1])
    return transposed_map(lambda x: _convolve(rules, x, filters, attrs), sizes, dy)


def _by_filter(rules: Convolution, x: Value, sizes: Any, dy: Value, attrs: dict[str, Any]) -> Value:
    check_shape("out_backprop", dy.shape, rules.lay(x.shape, sizes, attrs)[1])
    return transposed_map(lambda filters: _convolve(rules, x, filters, attrs), sizes, dy)


def _lower(name: str, rules: Convolution, sized: str = "", by_example: str | None = None) -> None:
    """The gradient ops come in two versions, which take the result's sizes or a tensor like it."""
    by_input, by_filter = f"{name}BackpropInput", f"{name}BackpropFilter"
    lowers(name)(lambda x, w, **attrs: _convolve(rules, x, w, attrs))
    lowers(by_input + sized, static=(0,))(
        lambda sizes, w, dy, **attrs: _by_input(rules, sizes.tolist(), w, dy, attrs)
    )
    lowers(by_filter + sized, static=(1,))(
        lambda x, sizes, dy, **attrs: _by_filter(rules, x, sizes.tolist(), dy, attrs)
    )
    if by_example is not None:
        default = {"data_format": "NDHWC"}  # Only the 3-D ones lack the attribute.
        lowers(by_input + by_example)(
            lambda x, w, dy, **attrs: _by_input(rules, x.shape, w, dy, default | attrs)
        )
        lowers(by_filter + by_example)(
            lambda x, w, dy, **attrs: _by_filter(rules, x, w.shape, dy, default | attrs)
        )


_lower("Conv2D", Convolution(4), by_example="V2")
_lower("Conv3D", Convolution(5), sized="V2", by_example="")
_lower("DepthwiseConv2dNative", Convolution(4, depthwise=True))
