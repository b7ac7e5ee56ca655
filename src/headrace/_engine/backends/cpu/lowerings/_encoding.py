"""Parameters for the kernels that reduce a buffer or compute on scalars, and codes for all."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder
from headrace._engine.backends.cpu.lowerings._passes import Pass
from headrace._engine.backends.cpu.lowerings._sizes import Sizes
from headrace._engine.backends.cpu.sizes import unpinned
from headrace._engine.compiler.primitives import Node
from headrace._engine.core import dtypes

# The order of these lists is shared with `loops.h` and `reduce.h`.
TYPE_CODES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.int32: 2, dtypes.int64: 3}
TYPE_CODES |= {dtypes.bool: 4, dtypes.uint8: 4}
_PRIMITIVES = """
    add subtract multiply divide less less_equal equal not_equal
    copy minimum maximum negate absolute select and or xor
    remainder floor_divide floor_mod checked_index gate squared_difference
    multiply_add multiply_subtract multiply_subtract_from multiply_multiply
    add_add add_multiply subtract_multiply
    to_float32 to_float64 to_int32 to_int64 to_bool
    sqrt exp expm1 log log1p tanh sigmoid erf erfc sin cos power floor rint
"""
_REDUCTIONS = "sum product least greatest"
OPCODES = {
    name: 5 * index
    for text in (_PRIMITIVES, _REDUCTIONS)
    for index, name in enumerate(text.split())
}
IMMEDIATES = ("constant", "count")


def _repeated_bits(value: np.ndarray) -> int:
    element = value.tobytes()
    return int.from_bytes(element * (8 // len(element)), "little", signed=True)


def _count_bits(count: int, type_number: int) -> int:
    return _repeated_bits(np.array(count, dtypes.as_dtype(type_number).numpy))


def bits_of(node: Node, sizes: Sizes) -> int:
    """A constant or a count, repeated over eight bytes."""
    if node.op == "constant":
        return _repeated_bits(node.detail)
    return unpinned(_count_bits, sizes[node.detail], node.dtype.as_datatype_enum)


def opcode_of(name: str, last_operand: Any) -> int:
    """The number of a primitive or a reduction, for the dtype of its last operand."""
    return OPCODES[name] + TYPE_CODES[last_operand.dtype]


def reduce_buffer(b: Builder, x: Buffer, kind: str, outer: int, length: int, inner: int) -> Buffer:
    """Reduce the middle axis. Long ones go in stages, for accuracy and to share the work."""
    while length > 1:
        chunk = min(length, 1 << 15 if inner == 1 else 256)
        chunks = -(-length // chunk)
        result = b.allocate([outer * chunks * inner], x.dtype)
        params = [opcode_of(kind, x), x.dtype.size, outer, length, inner, chunk]
        b.emit("reduce_chunks", params, [x], [result])
        x, length = result, chunks
    return x


class LoneReduction:
    """A reduction that fits no pass."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def emit(self, b: Builder, buffers: dict[Node, Buffer], sizes: Sizes) -> None:
        """Emit it, and add its result to `buffers`."""
        node, (kind, *shape) = self._node, self._node.detail
        buffers[node] = reduce_buffer(b, buffers[node.args[0]], kind, *[sizes[n] for n in shape])


class ScalarProgram:
    """A pass whose nodes all have one element."""

    def __init__(self, work: Pass, wanted: Collection[Node]) -> None:
        nodes = work.nodes
        outside = dict.fromkeys(arg for node in nodes for arg in node.args if arg not in nodes)
        self._immediates = [node for node in outside if node.op in IMMEDIATES]
        self._inputs = [node for node in outside if node.op not in IMMEDIATES]
        self._outputs = [node for node in nodes if node in wanted]
        slots = {node: slot for slot, node in enumerate(self._immediates + self._inputs + nodes)}
        self._counts = list(map(len, [self._immediates, self._inputs, nodes, self._outputs]))
        self._code: list[int] = []
        for index, node in enumerate(self._inputs):
            self._code += index, node.dtype.size, slots[node]
        for node in nodes:
            self._code += (
                opcode_of(node.op, node.args[-1]),
                *([slots[x] for x in node.args] * 3)[:3],
            )
        for index, node in enumerate(self._outputs, len(self._inputs)):
            self._code += index, node.dtype.size, slots[node]

    def emit(self, b: Builder, buffers: dict[Node, Buffer], sizes: Sizes) -> None:
        """Emit it, and add its results to `buffers`."""
        params = self._counts + [bits_of(node, sizes) for node in self._immediates] + self._code
        writes = [b.allocate((), node.dtype) for node in self._outputs]
        b.emit("scalars", params, [buffers[node] for node in self._inputs], writes, in_place=True)
        buffers.update(zip(self._outputs, writes, strict=True))
