"""Ops that round floats to a grid of few levels, as integers or, for training, as floats."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._any_array import surely, xp
from headrace._engine.ops._rules import Gradients, batch_elementwise, same_shape, zeros_like

_ONE, _HALF = np.float32(1), np.float32(0.5)
_LEVELS: dict[str, Any] = {"num_bits": 8, "narrow_range": False}
_MODE = Attr("string", "MIN_COMBINED", frozenset({"MIN_COMBINED", "MIN_FIRST", "SCALED"}))


def _round_away(x: Any) -> Any:
    whole = xp.trunc(x)
    return whole + xp.trunc(2 * (x - whole))


_ROUNDINGS: dict[str, Any] = {
    "HALF_TO_EVEN": xp.rint,
    "HALF_UP": lambda x: xp.floor(x + _HALF),
    "HALF_AWAY_FROM_ZERO": _round_away,
}


def _attrs_of(call: OpCall) -> dict[str, Any]:
    return {name: call.attrs[name] for name in call.definition.signature.attrs}


def _grid(low: Any, high: Any, num_bits: int, narrow_range: bool) -> tuple[Any, Any, Any]:
    """The range, shifted so that zero is one of its levels, and the levels per unit."""
    if not 2 <= num_bits <= 16:
        raise ValueError(f"num_bits must be from 2 to 16, got {num_bits}.")
    first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
    step = (high - low) / (last - first)
    zero = _round_away(xp.clip(first - low / step, first, last))
    return (first - zero) * step, (last - zero) * step, (last - first) / (high - low)


def _fake_quant(x: np.ndarray, low: Any, high: Any, *, num_bits: int, narrow_range: bool) -> Any:
    start, end, density = _grid(low, high, num_bits, narrow_range)
    step = (high - low) / np.float32(2**num_bits - 1 - narrow_range)
    zero = xp.floor(-start * density + _HALF)
    levels = xp.floor((xp.clip(x, start, end) - start) * density - zero + _HALF)
    return xp.where((low == 0) & (high == 0), np.float32(0), levels * step)


def _fake_quant_gradients(
    upstream: np.ndarray, x: np.ndarray, low: Any, high: Any, *, num_bits: int, narrow_range: bool
) -> list[Any]:
    start, end, _ = _grid(low, high, num_bits, narrow_range)  # NaN for an empty range: all pass.
    below, above, axes = x < start, x > end, tuple(range(x.ndim - np.ndim(low)))
    return [upstream * ~(below | above), (upstream * below).sum(axes), (upstream * above).sum(axes)]


def _fixed_range(attrs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    if attrs["min"] >= attrs["max"]:
        raise ValueError(f"min must be less than max, got {attrs['min']} and {attrs['max']}.")
    return [np.float32(attrs[name]) for name in ("min", "max")], {k: attrs[k] for k in _LEVELS}


_ARGS: dict[str, Any] = {"min": -6.0, "max": 6.0, **_LEVELS}
fixed = define_op("FakeQuantWithMinMaxArgs", "inputs: float32 -> outputs: float32", **_ARGS)
fixed_gradient = define_op(
    "FakeQuantWithMinMaxArgsGradient",
    "gradients: float32, inputs: float32 -> backprops: float32",
    **_ARGS,
)
fixed.gradient(lambda call, up: (fixed_gradient(up, call.inputs[0], **_attrs_of(call)),))
fixed.shape(same_shape)
fixed_gradient.shape(same_shape)
batch_elementwise(fixed)


@fixed.kernel
def _fixed_kernel(x: np.ndarray, **attrs: Any) -> np.ndarray:
    (low, high), levels = _fixed_range(attrs)
    return _fake_quant(x, low, high, **levels)


@fixed_gradient.kernel
def _fixed_gradient_kernel(upstream: np.ndarray, x: np.ndarray, **attrs: Any) -> np.ndarray:
    (low, high), levels = _fixed_range(attrs)
    return _fake_quant_gradients(upstream, x, low, high, **levels)[0]


def _define_learned(op_type: str) -> None:
    inputs = "inputs: float32, min: float32, max: float32"
    op = define_op(op_type, f"{inputs} -> outputs: float32", **_LEVELS)
    gradient = define_op(
        f"{op_type}Gradient",
        f"gradients: float32, {inputs} -> backprops_wrt_input: float32,"
        " backprop_wrt_min: float32, backprop_wrt_max: float32",
        **_LEVELS,
    )
    op.shape(same_shape)
    op.kernel(_fake_quant)
    op.gradient(lambda call, upstream: gradient(upstream, *call.inputs, **_attrs_of(call)))
    gradient.shape(lambda upstream, *given: [x.shape for x in given])
    gradient.kernel(_fake_quant_gradients)


_define_learned("FakeQuantWithMinMaxVars")
_define_learned("FakeQuantWithMinMaxVarsPerChannel")


def _per_channel(x: np.ndarray, axis: int, *bounds: np.ndarray) -> list[np.ndarray]:
    """Bounds for the whole of `x`, or for each slice along an axis, shaped to broadcast."""
    if axis == -1:
        return [bound.reshape(()) for bound in bounds]
    return [bound.reshape(x.shape[axis], *[1] * (x.ndim - axis - 1)) for bound in bounds]


def _other_axes(x: np.ndarray, axis: int) -> tuple[int, ...]:
    return tuple(other for other in range(x.ndim) if other != axis)


def _symmetric_scale(low: Any, high: Any, first: int, last: int) -> tuple[Any, Any, Any]:
    """The most levels per unit with which both ends fit, and the range that the levels span."""
    kind = low.dtype.type
    widest = kind(np.finfo(np.float32).max)
    from_low = xp.where(low * kind(first) > 0, kind(first) / low, widest)
    from_high = xp.where(high * kind(last) > 0, kind(last) / high, widest)
    scale = xp.minimum(from_low, from_high)
    return scale, kind(first) / scale, kind(last) / scale


def _round_trip(x: np.ndarray, low: Any, high: Any, *bits: np.ndarray, **attrs: Any) -> np.ndarray:
    count, axis = bits[0].item() if bits else attrs["num_bits"], attrs["axis"]
    x = x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    if not attrs["range_given"]:
        low, high = x.min(_other_axes(x, axis)), x.max(_other_axes(x, axis))
    elif surely(low > high):
        raise ValueError(f"input_min {low} must not be above input_max {high}.")
    low, high = _per_channel(x, axis, low.astype(x.dtype), high.astype(x.dtype))
    last = 2 ** (count - attrs["signed_input"]) - 1
    first = attrs["narrow_range"] - last - 1 if attrs["signed_input"] else 0
    scale, low, high = _symmetric_scale(low, high, first, last)
    rounding = _ROUNDINGS[attrs.get("round_mode", "HALF_TO_EVEN")]
    return rounding(xp.clip(x, low, high) * scale) / scale


def _round_trip_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    if call.type == "QuantizeAndDequantizeV4":
        return round_trip_grad(upstream, *call.inputs, axis=call.attrs["axis"])
    return [upstream] + [None] * (len(call.inputs) - 1)


_RANGED = "input: T, input_min: T, input_max: T"
_ROUND_TRIP: dict[str, Any] = {"T": dtypes.FLOATS, "signed_input": True, "narrow_range": False}
for _version in ("V2", "V3", "V4"):
    _own: dict[str, Any] = {"range_given": _version == "V3", "axis": -1}
    if _version != "V3":
        _rounding = Attr("string", "HALF_TO_EVEN", frozenset({"HALF_TO_EVEN", "HALF_UP"}))
        _own |= {"num_bits": 8, "round_mode": _rounding}
    _signature = f"{_RANGED}{', num_bits: int32' * (_version == 'V3')} -> output: T"
    _op = define_op(f"QuantizeAndDequantize{_version}", _signature, **_ROUND_TRIP, **_own)
    _op.shape(same_shape)
    _op.kernel(_round_trip)
    _op.gradient(_round_trip_gradient)

round_trip_grad = define_op(
    "QuantizeAndDequantizeV4Grad",
    f"gradients: T, {_RANGED} -> input_backprop: T, input_min_backprop: T, input_max_backprop: T",
    T=dtypes.FLOATS,
    axis=-1,
)
round_trip_grad.shape(lambda upstream, *given: [x.shape for x in given])


@round_trip_grad.kernel
def _round_trip_grad_kernel(upstream: np.ndarray, x: np.ndarray, *bounds: Any, axis: int) -> Any:
    low, high = _per_channel(x, axis, *bounds)
    return [upstream * ((x >= low) & (x <= high)), *map(xp.zeros_like, bounds)]


@round_trip_grad.gradient
def _round_trip_grad_gradient(call: OpCall, upstream: Tensor, *_: Tensor) -> Gradients:
    passed = round_trip_grad(upstream, *call.inputs[1:], axis=call.attrs["axis"])[0]
    return [passed, *map(zeros_like, call.inputs[1:])]


quantize = define_op(
    "QuantizeV2",
    "input: float32, min_range: float32, max_range: float32"
    " -> output: T, output_min: float32, output_max: float32",
    T=dtypes.QUANTIZED,
    mode=_MODE,
    round_mode=Attr(
        "string", "HALF_AWAY_FROM_ZERO", frozenset({"HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"})
    ),
    narrow_range=False,
    axis=-1,
    ensure_minimum_range=0.01,
).no_gradient()
quantize.shape(lambda x, low, high, *, axis: [x.shape] + [[] if axis == -1 else low.shape] * 2)


@quantize.kernel
def _quantize_kernel(x: np.ndarray, low: Any, high: Any, *, T: DType, **attrs: Any) -> Any:
    if surely(low > high):
        raise ValueError(f"min_range {low} must not be above max_range {high}.")
    low, high = _per_channel(x, attrs["axis"], low, high)
    least = xp.maximum(_ONE, xp.maximum(abs(low), abs(high))) * attrs["ensure_minimum_range"]
    low = xp.minimum(low, 0)
    high = xp.maximum(xp.maximum(high, low + least), 0)
    first, last, rounding = int(T.min), int(T.max), _ROUNDINGS[attrs["round_mode"]]
    scale = np.float32(last - first) / (high - low)
    if attrs["mode"] == "SCALED":
        scale, low, high = _symmetric_scale(low, high, first + attrs["narrow_range"], last)
        levels = rounding(xp.clip(x, low, high) * scale)
    elif attrs["mode"] == "MIN_FIRST":
        levels = _round_away(x * scale) - _round_away(low * scale) + first
    else:
        levels = rounding((xp.clip(x, low, high) - low) * scale + first)
    shape = () if attrs["axis"] == -1 else (-1,)
    return xp.clip(levels.astype(np.float64), first, last), low.reshape(shape), high.reshape(shape)


dequantize = define_op(
    "Dequantize",
    "input: T, min_range: float32, max_range: float32 -> output: dtype",
    T=dtypes.QUANTIZED,
    mode=_MODE,
    narrow_range=False,
    axis=-1,
    dtype=Attr("type", dtypes.float32, frozenset({dtypes.float32, dtypes.bfloat16})),
).no_gradient()
dequantize.shape(same_shape)


@dequantize.kernel
def _dequantize_kernel(x: np.ndarray, low: Any, high: Any, *, T: DType, **attrs: Any) -> Any:
    low, high = _per_channel(x, attrs["axis"], low, high)
    first, last, levels = int(T.min), int(T.max), x.astype(np.float32)
    if attrs["mode"] == "SCALED":
        from_low = low / (first + attrs["narrow_range"]) if first else -np.inf
        return levels * xp.maximum(from_low, high / last)
    step = (high - low) / np.float32(last - first)
    if attrs["mode"] == "MIN_FIRST":
        low = xp.where(step == 0, low, _round_away(low / step) * step)
    return (levels - first) * step + low
