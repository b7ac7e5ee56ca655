"""Writes a pass as the parameters of a kernel in `native/kernels/elementwise/`."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection
from typing import Any, NamedTuple

from headrace._engine.backends.cpu.lowering import Buffer, Builder
from headrace._engine.backends.cpu.lowerings._passes import Pass, source_of
from headrace._engine.compiler.primitives import Node
from headrace._engine.core import dtypes

# The order of these lists is shared with `loops.h` and `reduce.h`.
TYPE_CODES = {dtypes.float32: 0, dtypes.float64: 1, dtypes.int32: 2, dtypes.int64: 3}
TYPE_CODES |= {dtypes.bool: 4, dtypes.uint8: 4}
_PRIMITIVES = """
    add subtract multiply divide less less_equal equal not_equal
    copy minimum maximum negate absolute select and or xor
    remainder floor_divide floor_mod checked_index gate multiply_add
    to_float32 to_float64 to_int32 to_int64 to_bool
    sqrt exp expm1 log log1p tanh sigmoid erf erfc sin cos power floor rint
"""
_REDUCTIONS = "sum product least greatest"
_OPCODES = {
    name: 5 * index
    for text in (_PRIMITIVES, _REDUCTIONS)
    for index, name in enumerate(text.split())
}
_IMMEDIATE, _UNIFORM, _DENSE, _STRIDED = range(4)
_MAP, _REDUCE_ROWS, _REDUCE_COLUMNS, _EXPAND = range(4)

# Costs per element, as multiples of an addition's.
_COSTS = dict.fromkeys(["divide", "sqrt"], 3)
_COSTS |= dict.fromkeys(["exp", "expm1", "log", "log1p", "tanh", "sigmoid"], 8)
_COSTS |= dict.fromkeys(["erf", "erfc", "sin", "cos"], 20)
_COSTS |= dict.fromkeys(["power", "remainder", "floor_divide", "floor_mod"], 50)
_TASK_COST = 1 << 18  # Some ten microseconds.
_TILE_BYTES = 24 << 10  # What all the slots of a tile may take of the first-level cache.
_GRANULE = 16


def _bits(node: Node) -> int:
    """A constant, repeated over eight bytes."""
    element = node.detail.tobytes()
    return int.from_bytes(element * (8 // len(element)), "little", signed=True)


def _opcode(name: str, last_operand: Any) -> int:
    return _OPCODES[name] + TYPE_CODES[last_operand.dtype]


def reduce_buffer(b: Builder, x: Buffer, kind: str, outer: int, length: int, inner: int) -> Buffer:
    """Reduce the middle axis. Long ones go in stages, for accuracy and to share the work."""
    while length > 1:
        chunk = min(length, 1 << 15 if inner == 1 else 256)
        chunks = -(-length // chunk)
        result = b.allocate([outer * chunks * inner], x.dtype)
        params = [_opcode(kind, x), x.dtype.size, outer, length, inner, chunk]
        b.emit("reduce_chunks", params, [x], [result])
        x, length = result, chunks
    return x


def emit_scalars(
    b: Builder, work: Pass, buffers: dict[Node, Buffer], wanted: Collection[Node]
) -> None:
    """Emit a pass whose nodes all have one element, and add its results to `buffers`."""
    outside = dict.fromkeys(
        arg for node in work.nodes for arg in node.args if arg not in work.nodes
    )
    constants = [node for node in outside if node.op == "constant"]
    inputs = [node for node in outside if node.op != "constant"]
    outputs = [node for node in work.nodes if node in wanted]
    slots = {node: slot for slot, node in enumerate([*constants, *inputs, *work.nodes])}
    params = [len(constants), len(inputs), len(work.nodes), len(outputs), *map(_bits, constants)]
    for index, node in enumerate(inputs):
        params += index, node.dtype.size, slots[node]
    for node in work.nodes:
        params += _opcode(node.op, node.args[-1]), *[slots[x] for x in [*node.args] * 3][:3]
    for index, node in enumerate(outputs, len(inputs)):
        params += index, node.dtype.size, slots[node]
        buffers[node] = b.allocate((), node.dtype)
    reads, writes = ([buffers[node] for node in nodes] for nodes in (inputs, outputs))
    b.emit("scalars", params, reads, writes, in_place=True)


class _Step(NamedTuple):
    kind: int
    opcode: int
    out: Node
    operands: list[Node]
    size: int  # Of the larger of its operands and result.
    extra: int


class RegisterProgram:
    """A pass as steps over slots."""

    def __init__(self, work: Pass, wanted: Collection[Node]) -> None:
        self.work, self.members = work, set(work.nodes)
        self.rows, self.width = work.grid or (work.nodes[0].args[0].size, 1)
        self.outputs = [node for node in work.nodes if node in wanted]
        self.inputs: dict[Node, int] = {}  # The kind of each.
        self.steps: list[_Step] = []
        self._operands: dict[Any, Node] = {}
        readers = collections.Counter(source_of(x) for node in work.nodes for x in node.args)
        products = {}  # Of each sum, the product that only it reads. One step does both.
        for node in work.nodes:
            for arg in node.args if node.op == "add" and node.dtype.is_floating else ():
                is_private = arg in self.members and readers[arg] == 1 and arg not in wanted
                if arg.op == "multiply" and is_private:
                    products[node] = arg
        absorbed = set(products.values())
        for node in work.nodes:
            if node in products:
                other = node.args[node.args[0] is products[node]]
                self._add_map("multiply_add", node, [*products[node].args, other])
            elif node.op == "reduce":
                self._add_reduction(node)
            elif node not in absorbed:
                self._add_map(node.op, node, node.args)
        self.last_step = {x: i for i, step in enumerate(self.steps) for x in step.operands}

    def _operand(self, node: Node) -> Node:
        """The node whose slot holds an operand. Equal repetitions share one."""
        if node in self.members:
            return node
        source = source_of(node)
        if source in self.members:
            kind, key = None, (source,)
        elif source.op == "constant":
            kind, key = _IMMEDIATE, _bits(source)
        elif source is node:
            kind, key = _DENSE, node
        else:
            kind, key = (
                (_UNIFORM, (source,)) if source.size == 1 else (_STRIDED, (source, node.detail))
            )
        if key not in self._operands:
            self._operands[key] = node
            if kind is None:
                self.steps.append(_Step(_EXPAND, 0, node, [source], node.size, node.dtype.size))
            else:
                self.inputs[node] = kind
        return self._operands[key]

    def _add_map(self, op: str, node: Node, args: Any) -> None:
        operands = [self._operand(arg) for arg in args]
        uniform = sum(1 << i for i, x in enumerate(operands) if self.inputs.get(x, _DENSE) < _DENSE)
        self.steps.append(_Step(_MAP, _opcode(op, args[-1]), node, operands, node.size, uniform))

    def _add_reduction(self, node: Node) -> None:
        kind = _REDUCE_COLUMNS if node in self.work.totals else _REDUCE_ROWS
        (arg,), opcode = node.args, _opcode(node.detail[0], node)
        self.steps.append(_Step(kind, opcode, node, [self._operand(arg)], arg.size, node.size))

    def _slots(self) -> tuple[dict[Node, int], int]:
        """The slot of each value, and how many there are. Temporaries share what is free."""
        slots = {node: slot for slot, node in enumerate([*self.inputs, *self.outputs])}
        count = fixed = len(slots)
        free: list[int] = []
        for index, step in enumerate(self.steps):
            dead = [x for x in dict.fromkeys(step.operands) if self.last_step[x] == index]
            dead = [x for x in dead if slots[x] >= fixed]
            overwrites = step.kind == _MAP and all(
                x.dtype.size >= step.out.dtype.size for x in dead
            )
            free += [slots[x] for x in dead if overwrites]
            if step.out not in slots:
                slots[step.out], count = (free.pop(), count) if free else (count, count + 1)
            free += [slots[x] for x in dead if not overwrites]
        return slots, count

    def _tile_rows(self, slots: int, item_size: int) -> int:
        full = slots - sum(kind < _DENSE for kind in self.inputs.values())
        target = max(256, min(2048, _TILE_BYTES // (item_size * full)))
        unit = _GRANULE // math.gcd(self.width, _GRANULE)  # Then tiles hold whole vectors.
        for node, kind in self.inputs.items():
            if kind == _STRIDED and self.width == 1 and math.lcm(unit, _period(node)) <= 2 * target:
                unit = math.lcm(unit, _period(node))  # Then it is the same in every tile.
        if unit * self.width > 2 * target:
            unit = 1
        return min(self.rows, max(unit, target // self.width // unit * unit))

    def _task_rows(self, tile_rows: int) -> int:
        cost = sum(_COSTS.get(node.op, 1) * node.args[0].size for node in self.work.nodes)
        cost += 2 * sum(source_of(node).size for node in [*self.inputs, *self.outputs])
        tasks = cost // _TASK_COST
        if any(node.size > 1 for node in self.work.totals):
            # Few enough for their partial results to be small, and short enough to be accurate.
            tasks = max(min(tasks, self.rows // 32), self.rows // 1024)
        tasks = max(1, tasks + tasks % 2 * (tasks > 1))
        return -(-self.rows // (tasks * tile_rows)) * tile_rows

    def emit(self, b: Builder, buffers: dict[Node, Buffer]) -> None:
        """Emit the pass, and add its results to `buffers`."""
        slots, count = self._slots()
        item_size = max(node.dtype.size for node in slots)
        rows, tile_rows, totals = self.rows, self._tile_rows(count, item_size), self.work.totals
        task_rows = self._task_rows(tile_rows)
        tasks = -(-rows // task_rows)
        # Loops may write a vector too far. The odd size also spreads slots over the cache's sets.
        slot_bytes = (-(-tile_rows * self.width * item_size // 128) * 128) + 64
        params = [rows, tile_rows, task_rows, slot_bytes, count]
        params += len(self.inputs), len(self.outputs), len(self.steps)
        reads: list[Buffer] = []
        axes: list[int] = []
        for node, kind in self.inputs.items():
            size, source = node.dtype.size, source_of(node)
            params += kind, _bits(source) if kind == _IMMEDIATE else len(reads), size
            params += node.size // rows, self.last_step[node]
            params += (
                (_period(node), len(node.detail), len(axes) // 3) if kind == _STRIDED else (0, 0, 0)
            )
            if kind != _IMMEDIATE:
                reads.append(buffers[source])
            after = node.size
            for length, stride in node.detail if kind == _STRIDED else ():
                after //= length
                axes += length, stride * size, after * size
        writes = [
            b.allocate([x.size * (tasks if x in totals else 1)], x.dtype) for x in self.outputs
        ]
        written = {step.out: index for index, step in enumerate(self.steps)}
        for index, node in enumerate(self.outputs, len(reads)):
            params += index, node.dtype.size, node.size // rows, written[node]
            params.append(node.size if node in totals else 0)
        for step in self.steps:
            operands = [slots[x] for x in step.operands * 3][:3]
            params += (
                step.kind,
                step.opcode,
                slots[step.out],
                *operands,
                step.size // rows,
                step.extra,
            )
        b.emit("elementwise", params + axes, reads, writes, self._works_in_place(writes))
        for node, buffer in zip(self.outputs, writes, strict=True):
            if node in totals:
                buffer = reduce_buffer(b, buffer, node.detail[0], 1, tasks, node.size)
            buffers[node] = buffer

    def _works_in_place(self, writes: list[Buffer]) -> bool:
        """Whether each output is written in step with every input of its byte size."""
        for node, write in zip(self.outputs, writes, strict=True):
            for read, kind in self.inputs.items():
                in_step = kind == _DENSE and read.size == node.size and node not in self.work.totals
                is_alike = source_of(read).size * read.dtype.size == write.nbytes
                if is_alike and kind != _IMMEDIATE and not in_step:
                    return False
        return True


def _period(repeat: Node) -> int:
    length, stride = repeat.detail[0]
    return repeat.size if stride else repeat.size // length
