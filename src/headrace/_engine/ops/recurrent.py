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

cudnn_rnn = define_op(
    "CudnnRNN",
    "input: T, input_h: T, input_c: T, params: T"
    " -> output: T, output_h: T, output_c: T, reserve_space: T",
    T=dtypes.FLOATS,
    rnn_mode=Attr("string", "lstm", frozenset(_GATES)),
    input_mode=Attr("string", "linear_input", {"linear_input", "skip_input", "auto_select"}),
    direction=Attr("string", "unidirectional", {"unidirectional", "bidirectional"}),
    dropout=0.0,  # It acts between layers, so neither it nor the seeds matter for one layer.
    seed=0,
    seed2=0,
    is_training=True,
)


@cudnn_rnn.shape
def _shape(
    x: Tensor, h: Tensor, c: Tensor, params: Tensor, *, rnn_mode: str, direction: str
) -> Any:
    (steps, batch, _), (_, _, units) = (t.shape.with_rank(3).as_list() for t in (x, h))
    width = units and units * (2 if direction == "bidirectional" else 1)
    cell = h.shape if rnn_mode == "lstm" else TensorShape([])
    return [TensorShape([steps, batch, width]), h.shape, cell, UNKNOWN]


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


@cudnn_rnn.unrolling
def _steps(x: Tensor, h: Tensor, c: Any, params: Tensor, **attrs: Any) -> list[Tensor]:
    (steps, _, width), (layers, _, units) = (t.shape.as_list() for t in (x, h))
    if (layers, attrs["direction"], attrs["input_mode"]) != (1, "unidirectional", "linear_input"):
        raise ValueError("only one unidirectional layer with a linear input is supported.")
    mode = attrs["rnn_mode"]
    rows = _GATES[mode] * units
    sizes = [rows * width, rows * units, rows, rows]
    w_x, w_h, b_x, b_h = raw.SplitV(params, convert_to_tensor(sizes), 0, num_split=4)
    w_x, w_h = raw.Reshape(w_x, [rows, width]), raw.Reshape(w_h, [rows, units])
    h, c, outputs = h[0], c[0] if mode == "lstm" else None, []
    for row in raw.Unpack(x, num=steps):
        from_x = raw.MatMul(row, w_x, transpose_b=True) + b_x
        h, c = _step(mode, from_x, raw.MatMul(h, w_h, transpose_b=True) + b_h, h, c)
        outputs.append(h)
    cell = convert_to_tensor(0, x.dtype) if c is None else c[None]
    return [raw.Pack(outputs), h[None], cell, convert_to_tensor([], x.dtype)]


@cudnn_rnn.kernel
def _kernel(*arrays: Any, **attrs: Any) -> Any:
    with override(state, graph=None, recorders=()):
        return [value_of(y) for y in _steps(*map(convert_to_tensor, arrays), **attrs)]
