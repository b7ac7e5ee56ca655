"""Elementwise ops and reductions, alone or fused: expanded to primitives, then cut into passes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._encoding import (
    TYPE_CODES,
    emit_scalars,
    reduce_buffer,
)
from headrace._engine.backends.cpu.lowerings._passes import divide, source_of
from headrace._engine.backends.cpu.lowerings._registers import RegisterProgram
from headrace._engine.compiler.expansions import EXPANSIONS, NUMBERS
from headrace._engine.compiler.fused import RESHAPES, Program, expand
from headrace._engine.compiler.primitives import Node, Value, constant, stored
from headrace._engine.core.dtypes import DType


class _Buffers(dict[Node, Buffer]):
    """The buffer of each node that has been computed, or needs no computing."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def __missing__(self, node: Node) -> Buffer:
        if node.op == "input":
            return node.detail
        if not node.size:
            return self._builder.allocate([0], node.dtype)
        value = np.arange(int(node.size)) if node.op == "range" else node.detail
        return self._builder.constant(np.asarray(value, node.dtype.numpy), node.dtype)


def _value(buffer: Buffer) -> Value:
    if buffer.value is not None and buffer.size == 1:
        return constant(buffer.value, buffer.dtype)
    return Value(Node("input", buffer.dtype, buffer.size, (), buffer), buffer.shape, buffer.value)


def lower_values(
    b: Builder, inputs: Sequence[Buffer], expansion: Callable[[list[Value]], Sequence[Value]]
) -> list[Buffer] | None:
    """The results of a function on primitives, or None if it raises ValueError."""
    try:
        values = expansion(list(map(_value, inputs)))
    except ValueError:
        return None
    outputs = [stored(value.node) for value in values]
    wanted, buffers = set(outputs), _Buffers(b)
    work = divide(wanted)
    for item in work:
        nodes = [item] if isinstance(item, Node) else item.nodes
        wanted |= {source_of(arg) for node in nodes for arg in node.args}.difference(nodes)
    for item in work:
        if isinstance(item, Node):
            buffers[item] = reduce_buffer(b, buffers[item.args[0]], *item.detail)
        elif item.grid is None and item.nodes[0].args[0].size == 1:
            emit_scalars(b, item.nodes, wanted, buffers)
        else:
            RegisterProgram(item, wanted).emit(b, buffers)
    return [b.view(buffers[node], x.shape) for node, x in zip(outputs, values, strict=True)]


def _register(op_type: str) -> None:
    @lowers(op_type, by_value=EXPANSIONS[op_type].by_value)
    def rule(b: Builder, *inputs: Any, **attrs: Any) -> Buffer | list[Buffer] | None:
        flat = inputs[0] if isinstance(inputs[0], (list, tuple)) else inputs
        outputs = lower_values(b, flat, functools.partial(expand, op_type, attrs))
        return outputs[0] if outputs and len(outputs) == 1 else outputs


for _op_type in EXPANSIONS.keys() - RESHAPES:  # On their own, those are views of any dtype.
    _register(_op_type)


@lowers("_Fused")
def _fused(b: Builder, inputs: list[Buffer], *, program: Program) -> list[Buffer] | None:
    return lower_values(b, inputs, program.expand)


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
        params = [TYPE_CODES[x.dtype], op_type == "ArgMax", output_type.size]
        params += math.prod(outer), x.shape[axis], math.prod(inner)
        b.emit("find_extreme", params, [x], [result])
        return result


_register_extreme("ArgMax")
_register_extreme("ArgMin")
