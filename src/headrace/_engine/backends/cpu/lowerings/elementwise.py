"""Elementwise ops and reductions, alone or fused: expanded to primitives, then cut into passes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings import _encoding
from headrace._engine.backends.cpu.lowerings._passes import divide, source_of
from headrace._engine.compiler.expansions import EXPANSIONS, NUMBERS
from headrace._engine.compiler.fused import Program, expand
from headrace._engine.compiler.primitives import Node, Value, constant, stored
from headrace._engine.core.dtypes import DType


def _value(buffer: Buffer) -> Value:
    if buffer.value is not None and buffer.size == 1:
        return constant(buffer.value, buffer.dtype)
    return Value(Node("input", buffer.dtype, buffer.size, (), buffer), buffer.shape, buffer.value)


class _Buffers(dict[Node, Buffer]):
    """The buffer of each node that has been computed, or needs no computing."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def __missing__(self, node: Node) -> Buffer:
        if not node.size:
            return self.builder.allocate([0], node.dtype)
        is_buffer = isinstance(node.detail, Buffer)
        return node.detail if is_buffer else self.builder.constant(node.detail, node.dtype)


def _emit(b: Builder, values: Sequence[Value]) -> list[Buffer]:
    outputs = [stored(value.node) for value in values]
    work, wanted = divide(outputs), set(outputs)
    for item in work:
        nodes = [item] if isinstance(item, Node) else item.nodes
        wanted |= {source_of(arg) for node in nodes for arg in node.args}.difference(nodes)
    buffers = _Buffers(b)
    for item in work:
        if isinstance(item, Node):
            buffers[item] = _encoding.reduce_buffer(b, buffers[item.args[0]], *item.detail)
        elif item.grid is None and item.nodes[0].args[0].size == 1:
            _encoding.emit_scalars(b, item, buffers, wanted)
        else:
            _encoding.RegisterProgram(item, wanted).emit(b, buffers)
    return [b.view(buffers[node], x.shape) for node, x in zip(outputs, values, strict=True)]


def _register(op_type: str) -> None:
    @lowers(op_type, by_value=EXPANSIONS[op_type].by_value)
    def rule(b: Builder, *inputs: Any, **attrs: Any) -> Buffer | list[Buffer] | None:
        flat = inputs[0] if isinstance(inputs[0], (list, tuple)) else inputs
        try:
            values = expand(op_type, attrs, list(map(_value, flat)))
        except ValueError:
            return None
        outputs = _emit(b, values)
        return outputs[0] if len(outputs) == 1 else outputs


for _op_type in EXPANSIONS:
    _register(_op_type)


@lowers("_Fused")
def _fused(b: Builder, inputs: list[Buffer], *, program: Program) -> list[Buffer] | None:
    try:
        values = program.expand(list(map(_value, inputs)))
    except ValueError:
        return None
    return _emit(b, values)


def _register_extreme(op_type: str) -> None:
    @lowers(op_type, by_value=(1,))
    def rule(b: Builder, x: Buffer, dimension: Buffer, *, output_type: DType) -> Buffer | None:
        if dimension.value is None or dimension.shape or not {x.dtype, output_type} <= NUMBERS:
            return None
        axis, rank = int(dimension.value), len(x.shape)
        if not x.size or not -rank <= axis < rank:
            return None
        outer, inner = x.shape[: axis % rank], x.shape[axis % rank + 1 :]
        result = b.allocate(outer + inner, output_type)
        params = [_encoding.TYPE_CODES[x.dtype], op_type == "ArgMax", output_type.size]
        params += math.prod(outer), x.shape[axis], math.prod(inner)
        b.emit("find_extreme", params, [x], [result])
        return result


_register_extreme("ArgMax")
_register_extreme("ArgMin")
