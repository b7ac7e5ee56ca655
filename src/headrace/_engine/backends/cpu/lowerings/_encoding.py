"""Parameters for the kernels that reduce a buffer or compute on scalars, and codes for all."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder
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
    add_add add_multiply subtract_multiply divide_add divide_subtract_from
    to_float32 to_float64 to_int32 to_int64 to_bool
    sqrt exp expm1 log log1p tanh sigmoid erf erfc sin cos power floor rint sqrt_add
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


def bits_of(node: Node) -> int:
    """A constant or a count, repeated over eight bytes."""
    if node.op == "constant":
        return _repeated_bits(node.detail)
    return unpinned(_count_bits, node.detail, node.dtype.as_datatype_enum)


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


def emit_scalars(
    b: Builder, nodes: list[Node], wanted: Collection[Node], buffers: dict[Node, Buffer]
) -> None:
    """Emit nodes that all have one element, and add those that are wanted to `buffers`."""
    outside = dict.fromkeys(arg for node in nodes for arg in node.args if arg not in nodes)
    immediates = [node for node in outside if node.op in IMMEDIATES]
    inputs = [node for node in outside if node.op not in IMMEDIATES]
    outputs = [node for node in nodes if node in wanted]
    slots = {node: slot for slot, node in enumerate(immediates + inputs + nodes)}
    params = [*map(len, [immediates, inputs, nodes, outputs]), *map(bits_of, immediates)]
    for index, node in enumerate(inputs):
        params += index, node.dtype.size, slots[node]
    for node in nodes:
        params += opcode_of(node.op, node.args[-1]), *([slots[x] for x in node.args] * 3)[:3]
    for index, node in enumerate(outputs, len(inputs)):
        params += index, node.dtype.size, slots[node]
        buffers[node] = b.allocate((), node.dtype)
    reads, writes = ([buffers[node] for node in group] for group in (inputs, outputs))
    b.emit("scalars", params, reads, writes, in_place=True)
