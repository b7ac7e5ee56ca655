"""A recurrent layer with cuDNN's layout of parameters, which libraries trace for GPUs."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import Tensor

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}
_INPUTS = "input: T, input_h: T, input_c: T, params: T"
_OUTPUTS = "output: T, output_h: T, output_c: T, reserve_space: T"
_ATTRS: dict[str, Any] = {
    "T": dtypes.FLOATS,
    "rnn_mode": Attr("string", "lstm", frozenset(_GATES)),
    "input_mode": Attr("string", "linear_input", {"linear_input", "skip_input", "auto_select"}),
    "direction": Attr("string", "unidirectional", {"unidirectional", "bidirectional"}),
    "dropout": 0.0,  # It acts between layers, so neither it nor the seeds matter for one layer.
    "seed": 0,
    "seed2": 0,
    "is_training": True,
}


def _shape(x: Tensor, h: Tensor, c: Tensor, params: Tensor, *lengths: Tensor, **attrs: Any) -> Any:
    units = h.shape.with_rank(3).as_list()[2]
    width = units and units * (2 if attrs["direction"] == "bidirectional" else 1)
    output = x.shape.with_rank(3)[:2] + TensorShape([width])
    cell = h.shape if attrs["rnn_mode"] == "lstm" else TensorShape([])
    return [output, h.shape, cell] + [UNKNOWN] * (1 + len(lengths))


def _step(mode: str, from_x: Tensor, from_h: Tensor, h: Tensor, c: Any) -> tuple[Tensor, Any]:
    if mode == "lstm":
        write, keep, new, read = raw.Split(1, from_x + from_h, num_split=4)
        c = raw.Sigmoid(keep) * c + raw.Sigmoid(write) * raw.Tanh(new)
        return raw.Sigmoid(read) * raw.Tanh(c), c
    if mode == "gru":
        xs, hs = (raw.Split(1, part, num_split=3) for part in (from_x, from_h))
        reset, keep = raw.Sigmoid(xs[0] + hs[0]), raw.Sigmoid(xs[1] + hs[1])
        return keep * h + (1 - keep) * raw.Tanh(xs[2] + reset * hs[2]), c
    return (raw.Relu if mode == "rnn_relu" else raw.Tanh)(from_x + from_h), c


def _steps(x: Tensor, h: Tensor, c: Any, params: Tensor, *lengths: Tensor, **attrs: Any) -> Any:
    time, mode = 0 if attrs.get("time_major", True) else 1, attrs["rnn_mode"]
    layers, width, units = (h.shape.as_list()[time], x.shape.as_list()[2], h.shape.as_list()[2])
    kind = layers, attrs["direction"], attrs["input_mode"], attrs.get("num_proj", 0)
    if kind != (1, "unidirectional", "linear_input", 0):
        raise ValueError("only one unidirectional layer, without a projection, is supported.")
    rows = _GATES[mode] * units
    sizes = [rows * width, rows * units, rows, rows]
    w_x, w_h, b_x, b_h = raw.SplitV(params, convert_to_tensor(sizes), 0, num_split=4)
    w_x, w_h = raw.Reshape(w_x, [rows, width]), raw.Reshape(w_h, [rows, units])
    h, c = (raw.Reshape(each, [-1, units]) for each in (h, c if mode == "lstm" else h))
    outputs = []
    for index, row in enumerate(raw.Unpack(x, num=x.shape.as_list()[time], axis=time)):
        from_x = raw.MatMul(row, w_x, transpose_b=True) + b_x
        new = _step(mode, from_x, raw.MatMul(h, w_h, transpose_b=True) + b_h, h, c)
        is_live = lengths[0][:, None] > index if lengths else True
        h, c = raw.SelectV2(is_live, new[0], h), raw.SelectV2(is_live, new[1], c)
        outputs.append(raw.SelectV2(is_live, h, 0))
    cell = raw.ExpandDims(c, time) if mode == "lstm" else convert_to_tensor(0, x.dtype)
    spare = [convert_to_tensor([], dtype) for dtype in [x.dtype] + [dtypes.int8] * len(lengths)]
    return [raw.Pack(outputs, axis=time), raw.ExpandDims(h, time), cell, *spare]


def _kernel(*arrays: Any, **attrs: Any) -> Any:
    with override(state, graph=None, recorders=()):
        return [value_of(y) for y in _steps(*map(convert_to_tensor, arrays), **attrs)]


for _op in (
    define_op("CudnnRNN", f"{_INPUTS} -> {_OUTPUTS}", **_ATTRS),
    define_op(
        "CudnnRNNV3",
        f"{_INPUTS}, sequence_lengths: int32 -> {_OUTPUTS}, host_reserved: int8",
        **_ATTRS,
        num_proj=0,
        time_major=True,
    ),
):
    _op.shape(_shape)
    _op.unrolling(_steps)
    _op.kernel(_kernel)
