"""Writes a pass as a register program, for `native/kernels/elementwise/program.cpp`."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from headrace._engine.backends.cpu.lowering import Buffer, Builder
from headrace._engine.backends.cpu.lowerings._encoding import (
    IMMEDIATES,
    OPCODES,
    bits_of,
    opcode_of,
    reduce_buffer,
)
from headrace._engine.backends.cpu.lowerings._passes import Pass, source_of
from headrace._engine.backends.cpu.sizes import unpinned
from headrace._engine.compiler.primitives import Node

_IMMEDIATE, _UNIFORM, _DENSE, _STRIDED = range(4)
_MAP, _REDUCE_ROWS, _REDUCE_COLUMNS, _EXPAND = range(4)

# Costs per element, as multiples of an addition's.
_COSTS = dict.fromkeys(["divide", "sqrt"], 3)
_COSTS |= dict.fromkeys(["exp", "expm1", "log", "log1p", "tanh", "sigmoid"], 8)
_COSTS |= dict.fromkeys(["erf", "erfc", "sin", "cos"], 20)
_COSTS |= dict.fromkeys(["power", "remainder", "floor_divide", "floor_mod"], 50)
_TASK_COST = 1 << 17  # Some ten microseconds.
_TILE_BYTES = 24 << 10  # What all the slots of a tile may take of the first-level cache.
_CACHED_BYTES = 4 << 20  # Prefetching less than this costs more than it gains.
_GRANULE = 16


class _Step(NamedTuple):
    kind: int
    opcode: int
    out: Node
    operands: list[Node]
    size: int  # Of the larger of its operands and result.
    extra: int


def _pairs(nodes: Sequence[Node], wanted: Collection[Node]) -> dict[Node, tuple[str, Node]]:
    """For some nodes, a primitive that also computes an argument which only they read."""
    readers = collections.Counter([source_of(x) for node in nodes for x in node.args])
    private = {node for node in nodes if readers[node] == 1 and node not in wanted}
    pairs: dict[Node, tuple[str, Node]] = {}
    for node in nodes:
        for position, arg in enumerate(node.args if node.dtype.is_floating else ()):
            name = f"{arg.op}_{node.op}" + "_from" * (position == 1 and node.op == "subtract")
            if arg in private and arg not in pairs and name in OPCODES:
                pairs[node] = name, arg
    return pairs


class RegisterProgram:
    """A pass as steps over slots."""

    def __init__(self, work: Pass, wanted: Collection[Node]) -> None:
        self._members, self._totals = set(work.nodes), work.totals
        self._rows, self._width = work.grid or (work.nodes[0].args[0].size, 1)
        self._outputs = [node for node in work.nodes if node in wanted]
        self._inputs: dict[Node, int] = {}  # The kind of each.
        self._steps: list[_Step] = []
        self._operands: dict[Any, Node] = {}
        pairs = _pairs(work.nodes, wanted)
        absorbed = {inner for _, inner in pairs.values()}
        for node in work.nodes:
            if node in pairs:
                name, inner = pairs[node]
                self._add_map(name, node, [*inner.args, node.args[node.args[0] is inner]])
            elif node.op == "reduce":
                self._add_reduction(node)
            elif node not in absorbed:
                self._add_map(node.op, node, node.args)
        self._costs: dict[int, int] = collections.Counter()  # Per element, by the count of them.
        for node in work.nodes:
            self._costs[node.args[0].size] += _COSTS.get(node.op, 1)
        for node in *self._inputs, *self._outputs:
            self._costs[source_of(node).size] += 2
        self._encode()

    def _operand(self, node: Node) -> Node:
        """The node whose slot holds an operand. Equal repetitions share one."""
        if node in self._members:
            return node
        source, key = source_of(node), None
        if source in self._members:
            kind = None
        elif source.op in IMMEDIATES:
            kind, key = _IMMEDIATE, source.op == "constant" and source.detail.tobytes()
        else:
            kind = _DENSE if source is node else _UNIFORM if source.size == 1 else _STRIDED
        found = self._operands.setdefault(key or (source, node.detail if node.args else None), node)
        if found is node and kind is not None:
            self._inputs[node] = kind
        elif found is node:
            self._members.add(node)
            self._steps.append(_Step(_EXPAND, 0, node, [source], node.size, node.dtype.size))
        return found

    def _add_map(self, op: str, node: Node, args: Sequence[Node]) -> None:
        operands = [self._operand(arg) for arg in args]
        is_uniform = [self._inputs.get(x, _DENSE) < _DENSE for x in operands]
        if is_uniform[0] and op.startswith(("add", "multiply")):  # The quick loops start dense.
            operands[:2], is_uniform[:2] = operands[1::-1], is_uniform[1::-1]
        uniform = sum([flag << position for position, flag in enumerate(is_uniform)])
        self._steps.append(_Step(_MAP, opcode_of(op, args[-1]), node, operands, node.size, uniform))

    def _add_reduction(self, node: Node) -> None:
        kind = _REDUCE_COLUMNS if node in self._totals else _REDUCE_ROWS
        (arg,), opcode = node.args, opcode_of(node.detail[0], node)
        self._steps.append(_Step(kind, opcode, node, [self._operand(arg)], arg.size, node.size))

    def _slots(self, last_step: dict[Node, int]) -> tuple[dict[Node, int], int]:
        """The slot of each value, and how many there are. Temporaries share what is free."""
        slots = {node: slot for slot, node in enumerate([*self._inputs, *self._outputs])}
        count = fixed = len(slots)
        free: list[int] = []
        for index, (kind, _, out, operands, _, _) in enumerate(self._steps):
            dead = {slots[x]: x for x in operands if last_step[x] == index and slots[x] >= fixed}
            overwrites = kind == _MAP and all(x.dtype.size >= out.dtype.size for x in dead.values())
            free += dead if overwrites else ()
            if out not in slots:
                slots[out], count = (free.pop(), count) if free else (count, count + 1)
            free += () if overwrites else dead
        return slots, count

    def _encode(self) -> None:
        """Write the parameters that follow the tiling."""
        last_step = {x: index for index, step in enumerate(self._steps) for x in step.operands}
        written = {step.out: index for index, step in enumerate(self._steps)}
        slots, count = self._slots(last_step)
        self._item_size = max([node.dtype.size for node in slots])
        self._tiled_slots = count - sum([kind < _DENSE for kind in self._inputs.values()])
        self._reads: list[Node] = []
        self._periods: list[int] = []
        rows, axes = self._rows, list[int]()
        code = [count, len(self._inputs), len(self._outputs), len(self._steps)]
        for node, kind in self._inputs.items():
            size, after = node.dtype.size, node.size
            source = bits_of(source_of(node)) if kind == _IMMEDIATE else len(self._reads)
            code += kind, source, size, node.size // rows, last_step[node]
            self._reads += [node] * (kind != _IMMEDIATE)
            if kind != _STRIDED:
                code += 0, 0, 0
                continue
            length, stride = node.detail[0]
            self._periods.append(node.size if stride else node.size // length)
            code += self._periods[-1], len(node.detail), len(axes) // 3
            for length, stride in node.detail:
                after //= length
                axes += length, stride * size, after * size
        for index, node in enumerate(self._outputs, len(self._reads)):
            per_row, per_task = (0, node.size) if node in self._totals else (node.size // rows, 0)
            code += index, node.dtype.size, per_row, written[node], per_task
        for kind, opcode, out, operands, size, extra in self._steps:
            code += kind, opcode, slots[out], *([slots[x] for x in operands] * 3)[:3]
            code += size // rows, extra
        self._code = code + axes

    def _tile_rows(self) -> int:
        width = self._width
        target = max(256, min(2048, _TILE_BYTES // (self._item_size * self._tiled_slots)))
        unit = _GRANULE // unpinned(math.gcd, width, _GRANULE)  # Then tiles hold whole vectors.
        for period in self._periods if width == 1 else ():
            if unpinned(math.lcm, unit, period) <= 2 * target:
                unit = unpinned(
                    math.lcm, unit, period
                )  # Then that input is the same in every tile.
        if unit * width > 2 * target:
            unit = 1
        return min(self._rows, max(unit, target // width // unit * unit))

    def _task_rows(self, tile_rows: int) -> int:
        rows = self._rows
        tasks = sum([size * cost for size, cost in self._costs.items()]) // _TASK_COST
        if any(node.size > 1 for node in self._totals):
            # Few enough for their partial results to be small, and short enough to be accurate.
            tasks = max(min(tasks, rows // 32), rows // 1024)
        tasks = max(1, tasks + tasks % 2 * (tasks > 1))
        return -(-rows // (tasks * tile_rows)) * tile_rows

    def emit(self, b: Builder, buffers: dict[Node, Buffer]) -> None:
        """Emit the pass, and add its results to `buffers`."""
        rows, tile_rows = self._rows, self._tile_rows()
        task_rows = self._task_rows(tile_rows)
        tasks = -(-rows // task_rows)
        # Loops may write a vector too far. The odd size also spreads slots over the cache's sets.
        slot_bytes = -(-tile_rows * self._width * self._item_size // 128) * 128 + 64
        reads = [buffers[source_of(node)] for node in self._reads]
        writes = [
            b.allocate([node.size * (tasks if node in self._totals else 1)], node.dtype)
            for node in self._outputs
        ]
        # An output may share an input of its byte size only if the two are walked in step.
        in_place = all(
            self._inputs[x] == _DENSE and x.size == y.size and y not in self._totals
            for x, read in zip(self._reads, reads, strict=True)
            for y, write in zip(self._outputs, writes, strict=True)
            if read.nbytes == write.nbytes
        )
        prefetches = (
            len(self._steps) > 2 and sum([x.nbytes for x in reads + writes]) > _CACHED_BYTES
        )
        params = [rows, tile_rows, task_rows, slot_bytes, prefetches, *self._code]
        b.emit("elementwise", params, reads, writes, in_place)
        for node, buffer in zip(self._outputs, writes, strict=True):
            if node in self._totals:
                buffer = reduce_buffer(b, buffer, node.detail[0], 1, tasks, node.size)
            buffers[node] = buffer
