"""Rounding floats to a grid of few levels: as integers, or as floats for training."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import normalize_axis

__all__ = [
    "dequantize", "fake_quant_with_min_max_args", "fake_quant_with_min_max_args_gradient",
    "fake_quant_with_min_max_vars", "fake_quant_with_min_max_vars_gradient",
    "fake_quant_with_min_max_vars_per_channel",
    "fake_quant_with_min_max_vars_per_channel_gradient", "quantize", "quantize_and_dequantize",
    "quantize_and_dequantize_v2",
]  # fmt: skip


def fake_quant_with_min_max_args(
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Clip to a fixed range and round to its levels. The gradient passes inside the range."""
    op = raw.FakeQuantWithMinMaxArgs
    return op(inputs, min=min, max=max, num_bits=num_bits, narrow_range=narrow_range, name=name)


def fake_quant_with_min_max_args_gradient(
    gradients: Any,
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """The gradient of `fake_quant_with_min_max_args`."""
    attrs = {"min": min, "max": max, "num_bits": num_bits, "narrow_range": narrow_range}
    return raw.FakeQuantWithMinMaxArgsGradient(gradients, inputs, name=name, **attrs)


def _learned(op_type: str, function_name: str, doc: str) -> tuple[Any, Any]:
    def forward(
        inputs: Any,
        min: Any,
        max: Any,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Tensor:
        op = getattr(raw, op_type)
        return op(inputs, min, max, num_bits=num_bits, narrow_range=narrow_range, name=name)

    def backward(
        gradients: Any,
        inputs: Any,
        min: Any,
        max: Any,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Any:
        op = getattr(raw, f"{op_type}Gradient")
        attrs = {"num_bits": num_bits, "narrow_range": narrow_range}
        return op(gradients, inputs, min, max, name=name, **attrs)

    forward.__name__, backward.__name__ = function_name, f"{function_name}_gradient"
    forward.__doc__, backward.__doc__ = doc, f"The gradients of `{function_name}`."
    return forward, backward


fake_quant_with_min_max_vars, fake_quant_with_min_max_vars_gradient = _learned(
    "FakeQuantWithMinMaxVars",
    "fake_quant_with_min_max_vars",
    "Clip to a range that can be learned, and round to its levels.",
)
fake_quant_with_min_max_vars_per_channel, fake_quant_with_min_max_vars_per_channel_gradient = (
    _learned(
        "FakeQuantWithMinMaxVarsPerChannel",
        "fake_quant_with_min_max_vars_per_channel",
        "Clip each channel, which is the last axis, to its own range and round to its levels.",
    )
)


def _channel_axis(x: Tensor, axis: int | None) -> int:
    """The ops' form of an axis: counted from 0, with -1 for one range for the whole tensor."""
    return -1 if axis is None else axis if axis >= 0 else normalize_axis(axis, len(x.shape))


def _round_trip(op_type: str, function_name: str, doc: str) -> Any:
    def function(
        input: Any,
        input_min: Any,
        input_max: Any,
        signed_input: bool = True,
        num_bits: int = 8,
        range_given: bool = False,
        round_mode: str = "HALF_TO_EVEN",
        name: str | None = None,
        narrow_range: bool = False,
        axis: int | None = None,
    ) -> Tensor:
        x = convert_to_tensor(input)
        return getattr(raw, op_type)(
            *(x, input_min, input_max),
            signed_input=signed_input,
            num_bits=num_bits,
            range_given=range_given,
            round_mode=round_mode,
            narrow_range=narrow_range,
            axis=_channel_axis(x, axis),
            name=name,
        )

    function.__name__ = function_name
    function.__doc__ = f"Round to evenly spaced levels around zero. {doc}"
    return function


quantize_and_dequantize = _round_trip(
    "QuantizeAndDequantizeV2", "quantize_and_dequantize", "The gradient passes unchanged."
)
quantize_and_dequantize_v2 = _round_trip(
    "QuantizeAndDequantizeV4", "quantize_and_dequantize_v2", "The gradient passes inside the range."
)


def quantize(
    input: Any,
    min_range: Any,
    max_range: Any,
    T: Any,
    mode: str = "MIN_COMBINED",
    round_mode: str = "HALF_AWAY_FROM_ZERO",
    name: str | None = None,
    narrow_range: bool = False,
    axis: int | None = None,
    ensure_minimum_range: float = 0.01,
) -> Any:
    """Floats as levels of the quantized dtype `T`, with the range that the levels span."""
    x = convert_to_tensor(input, dtypes.float32)
    return raw.QuantizeV2(
        *(x, min_range, max_range),
        T=T,
        mode=mode,
        round_mode=round_mode,
        narrow_range=narrow_range,
        axis=_channel_axis(x, axis),
        ensure_minimum_range=ensure_minimum_range,
        name=name,
    )


def dequantize(
    input: Any,
    min_range: Any,
    max_range: Any,
    mode: str = "MIN_COMBINED",
    name: str | None = None,
    axis: int | None = None,
    narrow_range: bool = False,
    dtype: Any = dtypes.float32,
) -> Tensor:
    """The floats that quantized levels stand for."""
    x = convert_to_tensor(input)
    attrs = {"mode": mode, "narrow_range": narrow_range, "axis": _channel_axis(x, axis)}
    return raw.Dequantize(x, min_range, max_range, dtype=dtype, name=name, **attrs)
