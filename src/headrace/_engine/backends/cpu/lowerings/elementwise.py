"""Elementwise ops and reductions, alone or fused: expanded to primitives, then cut into passes."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._encoding import (
    TYPE_CODES,
    LoneReduction,
    ScalarProgram,
)
from headrace._engine.backends.cpu.lowerings._passes import divide, source_of
from headrace._engine.backends.cpu.lowerings._registers import RegisterProgram
from headrace._engine.backends.cpu.lowerings._sizes import Sizes, with_stand_ins
from headrace._engine.compiler.expansions import EXPANSIONS, NUMBERS
from headrace._engine.compiler.fused import Program, expand
from headrace._engine.compiler.primitives import Node, Shape, Value, constant, stored
from headrace._engine.core.dtypes import DType

_MAX_PATTERNS = 64


class _Buffers(dict[Node, Buffer]):
    """The buffer of each node that has been computed, or needs no computing."""

    def __init__(self, b: Builder, inputs: Sequence[Buffer], sizes: Sizes) -> None:
        self._builder, self._inputs, self._sizes = b, inputs, sizes

    def __missing__(self, node: Node) -> Buffer:
        if node.op == "input":
            return self._inputs[node.detail]
        if not node.size:
            return self._builder.allocate([0], node.dtype)
        value = np.arange(self._sizes[node.size]) if node.op == "range" else node.detail
        return self._builder.constant(np.asarray(value, node.dtype.numpy), node.dtype)


class _Recipe:
    """The instructions that compute some values, for all sizes that agree with `sizes`."""

    def __init__(self, values: Sequence[Value], sizes: Sizes) -> None:
        self.sizes = sizes
        self._outputs = [(stored(value.node), value.shape) for value in values]
        wanted = {node for node, _ in self._outputs}
        work = divide(wanted, sizes)
        for item in work:
            nodes = [item] if isinstance(item, Node) else item.nodes
            wanted |= {source_of(arg) for node in nodes for arg in node.args}.difference(nodes)
        self._parts: list[LoneReduction | ScalarProgram | RegisterProgram] = []
        for item in work:
            if isinstance(item, Node):
                self._parts.append(LoneReduction(item))
            elif item.grid is None and item.nodes[0].args[0].size == 1:
                self._parts.append(ScalarProgram(item, wanted))
            else:
                self._parts.append(RegisterProgram(item, wanted))

    def emit(self, b: Builder, inputs: Sequence[Buffer], sizes: Sizes) -> list[Buffer]:
        buffers = _Buffers(b, inputs, sizes)
        for part in self._parts:
            part.emit(b, buffers, sizes)
        return [b.view(buffers[node], sizes.real(shape)) for node, shape in self._outputs]


def _input(position: int, shape: Shape, dtype: DType, known: np.ndarray | None = None) -> Value:
    if known is not None and known.size == 1:
        return constant(known, dtype)
    return Value(Node("input", dtype, math.prod(shape), (), position), shape, known)


def _lower(
    b: Builder, inputs: Sequence[Buffer], expansion: Callable[[list[Value]], Sequence[Value]]
) -> list[Buffer] | None:
    try:
        values = expansion([_input(i, x.shape, x.dtype, x.value) for i, x in enumerate(inputs)])
    except ValueError:
        return None
    return _Recipe(values, Sizes()).emit(b, inputs, Sizes())


def _register(op_type: str) -> None:
    @lowers(op_type, by_value=EXPANSIONS[op_type].by_value)
    def rule(b: Builder, *inputs: Any, **attrs: Any) -> Buffer | list[Buffer] | None:
        flat = inputs[0] if isinstance(inputs[0], (list, tuple)) else inputs
        outputs = _lower(b, flat, functools.partial(expand, op_type, attrs))
        return outputs[0] if outputs and len(outputs) == 1 else outputs


for _op_type in EXPANSIONS:
    _register(_op_type)

_recipes: weakref.WeakKeyDictionary[Program, dict[Any, _Recipe]] = weakref.WeakKeyDictionary()


@lowers("_Fused")
def _fused(b: Builder, inputs: list[Buffer], *, program: Program) -> list[Buffer] | None:
    general = program.input_sizes and with_stand_ins([x.shape for x in inputs], program.input_sizes)
    if not general:
        return _lower(b, inputs, program.expand)
    (shapes, sizes), recipes = general, _recipes.setdefault(program, {})
    recipe = recipes.get(shapes)
    if recipe is None or not sizes.agrees_with(recipe.sizes):
        try:
            values = program.expand([_input(i, shapes[i], x.dtype) for i, x in enumerate(inputs)])
        except ValueError:  # The shapes may fit only because of what their sizes happen to be.
            return _lower(b, inputs, program.expand)
        if len(recipes) >= _MAX_PATTERNS:
            recipes.clear()
        recipe = recipes[shapes] = _Recipe(values, sizes)
    return recipe.emit(b, inputs, sizes)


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
