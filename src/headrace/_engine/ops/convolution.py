"""Convolutions. Each has two ops for its gradients, and the three differentiate each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.attrs import INDEX_TYPE, Attr
from headrace._engine.core.dtypes import FLOATS, int32
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops import _convolve
from headrace._engine.ops._nn_rules import (
    ANY_PADDING,
    FORMAT_2D,
    FORMAT_3D,
    INTS,
    PADDING,
    attrs_for,
    batch_by_merging,
    check_shape,
    check_windows_fit,
    merge_rows,
    sizes_of,
    split_rows,
)
from headrace._engine.ops._numeric import widened
from headrace._engine.ops._rules import Batched, Gradients, shape_of
from headrace._engine.ops._windows import (
    Windows,
    from_channels_last,
    join_axes,
    lay_windows,
    split_axes,
    to_channels_last,
)


class Convolution:
    """The shape rules and kernels of a convolution over images of one rank."""

    def __init__(self, rank: int, depthwise: bool = False) -> None:
        self.rank, self.depthwise = rank, depthwise

    def _output_channels(self, channels: Any, depth: Any, count: Any) -> Any:
        if None not in (channels, depth):
            fits = channels == depth or (not self.depthwise and depth and channels % depth == 0)
            if not fits:
                raise ValueError(
                    f"the input has {channels} channels, but the filter expects {depth}."
                )
            if not self.depthwise and channels and count and count % (channels // depth):
                raise ValueError(f"{count} filters do not divide into {channels // depth} groups.")
        if not self.depthwise:
            return count
        depth = channels if depth is None else depth
        return None if None in (depth, count) else depth * count

    def lay(
        self, sizes: Sequence[Any], filter_sizes: Sequence[Any], attrs: dict[str, Any]
    ) -> tuple[Windows, list[Any]]:
        """The windows and the output shape, after checking that input and filter agree."""
        if len(filter_sizes) != self.rank:
            raise ValueError(f"the filter must have rank {self.rank}, got {tuple(filter_sizes)}.")
        data_format = attrs["data_format"]
        windows = lay_windows(
            sizes,
            filter_sizes[:-2],
            attrs["strides"],
            attrs["padding"],
            data_format,
            attrs["dilations"],
            attrs.get("explicit_paddings", ()),
        )
        batch, _, channels = split_axes(sizes, data_format)
        count = self._output_channels(channels, *filter_sizes[-2:])
        return windows, join_axes(batch, windows.output, count, data_format)

    def _grouped(self, sizes: Sequence[int]) -> tuple[int, ...]:
        """A filter's shape as `_convolve` wants it: depthwise means one group per channel."""
        return (*sizes[:-2], 1, sizes[-2] * sizes[-1]) if self.depthwise else tuple(sizes)

    def output_shape(self, x: Tensor, filters: Tensor, attrs: dict[str, Any]) -> list[Any]:
        """The static shape of the convolution."""
        sizes = sizes_of(x.shape, self.rank, f"the input, laid out as {attrs['data_format']},")
        windows, shape = self.lay(sizes, sizes_of(filters.shape, self.rank, "the filter"), attrs)
        check_windows_fit(windows)
        return shape

    def forward(self, x: np.ndarray, filters: np.ndarray, attrs: dict[str, Any]) -> np.ndarray:
        """The convolution."""
        windows, _ = self.lay(x.shape, filters.shape, attrs)
        x = to_channels_last(widened(x), attrs["data_format"])
        filters = widened(filters).reshape(self._grouped(filters.shape))
        return from_channels_last(_convolve.convolve(x, filters, windows), attrs["data_format"])

    def by_input(
        self, sizes: Sequence[int], filters: np.ndarray, upstream: np.ndarray, attrs: dict[str, Any]
    ) -> np.ndarray:
        """The gradient for an input of shape `sizes`."""
        data_format = attrs["data_format"]
        if len(sizes) == 2 and self.rank == 4:  # Only the height and the width.
            sizes = join_axes(len(upstream), sizes, filters.shape[-2], data_format)
        windows, shape = self.lay(sizes, filters.shape, attrs)
        what = f"for an image {tuple(sizes)} and a filter {filters.shape}, the convolved image"
        check_shape(what, upstream.shape, shape)
        result = _convolve.input_gradient(
            split_axes(sizes, data_format)[2],
            widened(filters).reshape(self._grouped(filters.shape)),
            to_channels_last(widened(upstream), data_format),
            windows,
        )
        return from_channels_last(result, data_format)

    def by_filter(
        self, x: np.ndarray, sizes: Sequence[int], upstream: np.ndarray, attrs: dict[str, Any]
    ) -> np.ndarray:
        """The gradient for a filter of shape `sizes`."""
        windows, shape = self.lay(x.shape, sizes, attrs)
        check_shape("out_backprop", upstream.shape, shape)
        x, upstream = (to_channels_last(widened(a), attrs["data_format"]) for a in (x, upstream))
        return _convolve.filter_gradient(x, self._grouped(sizes), upstream, windows).reshape(sizes)


def _define_convolution(
    rules: Convolution, names: Sequence[str], sizes_type: str = "int32", **attrs: Any
) -> OpDef:
    forward = define_op(names[0], "input: T, filter: T -> output: T", **attrs)
    extra: dict[str, Any] = {} if sizes_type == "int32" else {sizes_type: INDEX_TYPE}
    by_input = define_op(
        names[1],
        f"input_sizes: {sizes_type}, filter: T, out_backprop: T -> output: T",
        **attrs,
        **extra,
    )
    by_filter = define_op(
        names[2], "input: T, filter_sizes: int32, out_backprop: T -> output: T", **attrs
    )
    forward.shape(lambda x, filters, **given: rules.output_shape(x, filters, given))
    forward.kernel(lambda x, filters, **given: rules.forward(x, filters, given))
    batch_by_merging(forward, 0)
    by_input.kernel(lambda sizes, w, dy, **given: rules.by_input(sizes.tolist(), w, dy, given))
    by_filter.kernel(lambda x, sizes, dy, **given: rules.by_filter(x, sizes.tolist(), dy, given))
    by_filter.shape(lambda x, sizes, dy: value_as_shape(sizes).with_rank(rules.rank))

    @by_input.shape
    def input_shape(sizes: Tensor, filters: Tensor, upstream: Tensor, *, data_format: str) -> Any:
        shape, batch = value_as_shape(sizes), sizes_of(upstream.shape, rules.rank, "the input")[0]
        if shape.rank == 2 and rules.rank == 4:
            depth = sizes_of(filters.shape, 4, "the filter")[-2]
            return join_axes(batch, shape.as_list(), depth, data_format)
        shape = shape.with_rank(rules.rank)
        return TensorShape([batch]) + shape[1:] if shape.as_list()[0] is None else shape

    @by_input.batching
    def input_batching(sizes: Batched, filters: Batched, upstream: Batched, **given: Any) -> Tensor:
        if sizes.row_shape != [rules.rank]:
            raise NotImplementedError("the sizes may lack the batch axis")
        rows = raw.Cast(sizes.size, DstT=sizes.value.dtype)
        merged = raw.ConcatV2([sizes.shared[:1] * rows, sizes.shared[1:]], 0)
        return split_rows(by_input(merged, filters.shared, merge_rows(upstream), **given), upstream)

    @forward.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        (x, filters), given = call.inputs, attrs_for(forward, call)
        return (
            by_input(shape_of(x), filters, upstream, **given) if call.needed[0] else None,
            by_filter(x, shape_of(filters), upstream, **given) if call.needed[1] else None,
        )

    @by_input.gradient
    def input_gradient(call: OpCall, upstream: Tensor) -> Gradients:
        (_, filters, first), given = call.inputs, attrs_for(forward, call)
        return (
            None,
            by_filter(upstream, shape_of(filters), first, **given) if call.needed[1] else None,
            forward(upstream, filters, **given) if call.needed[2] else None,
        )

    @by_filter.gradient
    def filter_gradient(call: OpCall, upstream: Tensor) -> Gradients:
        (x, _, first), given = call.inputs, attrs_for(forward, call)
        return (
            by_input(shape_of(x), upstream, first, **given) if call.needed[0] else None,
            None,
            forward(x, upstream, **given) if call.needed[2] else None,
        )

    return forward


_ATTRS_2D: dict[str, Any] = {
    "strides": INTS,
    **ANY_PADDING,
    "data_format": FORMAT_2D,
    "dilations": Attr("list(int)", (1, 1, 1, 1)),
}
conv2d = _define_convolution(
    Convolution(4),
    ["Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"],
    T=FLOATS | {int32},
    use_cudnn_on_gpu=True,
    **_ATTRS_2D,
)
depthwise_conv2d = _define_convolution(
    Convolution(4, depthwise=True),
    [
        "DepthwiseConv2dNative",
        "DepthwiseConv2dNativeBackpropInput",
        "DepthwiseConv2dNativeBackpropFilter",
    ],
    T=FLOATS,
    **_ATTRS_2D,
)
conv3d = _define_convolution(
    Convolution(5),
    ["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"],
    "Tshape",
    T=FLOATS,
    strides=INTS,
    padding=PADDING,
    data_format=FORMAT_3D,
    dilations=Attr("list(int)", (1, 1, 1, 1, 1)),
)


def _define_by_example(op_type: str, sized: str, position: int, **attrs: Any) -> None:
    """A gradient op that takes the tensor at `position` where the op `sized` takes its shape."""
    op = define_op(op_type, "input: T, filter: T, out_backprop: T -> output: T", **attrs)
    op.shape(lambda *inputs: inputs[position].shape)

    @op.kernel
    def kernel(*inputs: np.ndarray, **given: Any) -> np.ndarray:
        other = getattr(raw, sized)
        values = [np.array(x.shape) if i == position else x for i, x in enumerate(inputs)]
        return other.bind_kernel(other.signature.defaults | given)(*values)[0]


for _position, _part in enumerate(["Input", "Filter"]):
    _define_by_example(
        f"Conv2DBackprop{_part}V2",
        f"Conv2DBackprop{_part}",
        _position,
        T=FLOATS,
        use_cudnn_on_gpu=True,
        **_ATTRS_2D,
    )
    _define_by_example(
        f"Conv3DBackprop{_part}",
        f"Conv3DBackprop{_part}V2",
        _position,
        T=FLOATS,
        strides=INTS,
        padding=PADDING,
        dilations=Attr("list(int)", (1, 1, 1, 1, 1)),
    )
