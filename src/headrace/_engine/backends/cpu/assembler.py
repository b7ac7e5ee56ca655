"""Turns a builder's instructions into a native plan."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.layout import can_replace, is_whole, lay_out_arena, lifetimes
from headrace._engine.backends.cpu.lowering import Buffer, Instruction, Storage

# Below this many bytes of operands, a run is over before another thread could use the GIL.
_TINY_PLAN_BYTES = 64 << 10

# These mark structured control flow. A loop's condition is read at its end, and an `if` has an
# `else` only if it needs one.
CONTROL = frozenset({"if", "else", "end_if", "loop", "end_loop"})


def may_fail(instruction: Instruction) -> bool:
    """Whether bad data could stop a run here. Only indices, divisors and assertions can be bad."""
    if instruction.kernel == "check" or instruction.kernel.startswith("list_"):
        return True
    if instruction.kernel == "copy_bytes" or instruction.kernel.startswith("scalar_"):
        return instruction.kernel.startswith("scalar_Floor")
    return any(buffer.dtype.is_integer and buffer.value is None for buffer in instruction.reads)


def _is_quick(instructions: Sequence[Instruction]) -> bool:
    """Whether running each of these once takes only microseconds."""
    total = 0
    for instruction in instructions:
        # A pass over a broadcast may touch little memory. It is long if it has several tasks.
        if instruction.kernel == "elementwise" and instruction.params[0] > instruction.params[2]:
            return False
        total += sum([buffer.nbytes for buffer in instruction.reads + instruction.writes])
    return total < _TINY_PLAN_BYTES


class Source:
    """What a plan was made from, for profiles and for the wording of failures."""

    __slots__ = ("instructions", "places")

    def __init__(
        self, instructions: list[Instruction], places: dict[Storage, tuple[int, int]]
    ) -> None:
        self.instructions = instructions
        self.places = places

    def raise_failure(self, index: int, memory: list[Any]) -> None:
        """Raise the error of a failed instruction, given the contents of each slot."""

        def contents(buffer: Buffer) -> np.ndarray:
            if buffer.value is not None:
                return buffer.value
            if buffer.storage not in self.places:  # The failed instruction did not need it.
                return np.zeros(buffer.shape, buffer.dtype.numpy)
            slot, offset = self.places[buffer.storage]
            if buffer.storage.kind == "list":
                return memory[slot]
            data = np.frombuffer(memory[slot], np.uint8, buffer.nbytes, offset + buffer.offset)
            return data.view(buffer.dtype.numpy).reshape(buffer.shape)

        self.instructions[index].owner.raise_failure(contents)


class _Assembler:
    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.instructions = instructions
        self.spans = lifetimes(instructions)
        self.places: dict[Storage, tuple[int, int]] = {}  # Slot and offset.
        self.slot_count = 1
        self.bindings: list[tuple[Any, ...]] = []
        self.shapes: dict[Storage, tuple[Any, tuple[int, ...]]] = {}  # Of each slot's array.

    def new_slot(self, storage: Storage, like: Buffer | Storage) -> tuple[Any, ...]:
        self.places[storage] = self.slot_count, 0
        self.shapes[storage] = like.dtype.numpy, like.shape
        self.slot_count += 1
        return self.slot_count - 1, like.dtype.numpy, like.shape

    def bind(self, storages: Sequence[Storage]) -> dict[Storage, tuple[Any, ...]]:
        """Give a slot to each storage from outside. Variables are returned, to be completed."""
        variables = {}
        for storage in storages:
            kind = storage.kind
            if kind == "temporary" or storage in self.places:
                continue
            if kind == "hoisted":
                plan, arguments, siblings = storage.source
                slots = [self.new_slot(each, each)[0] for each in siblings]
                self.bindings.append((kind, plan, arguments, slots))
                continue
            layout = self.new_slot(storage, storage)
            if kind == "constant":
                array = storage.source
                if not (array.flags.c_contiguous and array.flags.aligned):
                    array = array.copy()
                self.bindings.append((kind, layout[0], array))
            elif kind == "list":
                argument = () if storage.source is None else (storage.source,)
                self.bindings.append((kind, layout[0], *argument))
            elif kind == "variable":
                variables[storage] = (kind, *layout, storage.source)
            else:
                self.bindings.append((kind, *layout, storage.source))
        return variables

    def export(self, buffer: Buffer, donor: Storage | None = None) -> tuple[Any, ...]:
        """Describe a result. A temporary that holds one gets an array of its own."""
        storage = buffer.storage
        if storage not in self.places:
            layout = self.new_slot(storage, buffer if is_whole(buffer) else storage)
            self.bindings.append(("new", *layout, self.places[donor][0] if donor else 0))
        dtype = buffer.dtype.numpy
        is_same = not buffer.offset and self.shapes[storage] == (dtype, buffer.shape)
        return self.places[storage][0], dtype, buffer.shape, -1 if is_same else buffer.offset

    @functools.cached_property
    def _failures(self) -> list[int]:
        return [index for index, each in enumerate(self.instructions) if may_fail(each)]

    def can_donate(self, old: Storage, value: Buffer, assigned_at: int) -> bool:
        """Whether a variable's new value may be computed in the memory of its old one."""
        new = value.storage
        if new.kind != "temporary" or new not in self.spans or not is_whole(value):
            return False
        if (value.shape, value.dtype) != (old.shape, old.dtype):
            return False
        # A failure before the assignment must find the old value intact.
        after_write = bisect.bisect(self._failures, self.spans[new][0])
        if after_write < bisect.bisect(self._failures, assigned_at):
            return False
        last_read, first_write = self.spans.get(old, (-1, -1))[1], self.spans[new][0]
        if last_read == first_write >= 0:
            return can_replace(self.instructions[last_read], old, new)
        return last_read < first_write

    def encode(self) -> tuple[list[Any], list[Instruction], dict[Buffer, int]]:
        """Native instructions, the source of each, and where each assignment has happened."""
        code: list[Any] = []
        open_marks: list[int] = []
        sources: list[Instruction] = []
        assigned = {}
        for instruction in self.instructions:
            kernel, params = instruction.kernel, instruction.params
            operands: list[int] = []
            for buffer in instruction.reads + instruction.writes:
                slot, offset = self.places[buffer.storage]
                operands += slot, offset + buffer.offset
            if kernel == "assigned":
                assigned[instruction.owner] = len(code)
                continue
            if kernel in CONTROL:
                if kernel in ("else", "end_if"):
                    code[open_marks.pop()][1].append(len(code) + (kernel == "else"))
                if kernel in ("if", "else", "loop"):
                    open_marks.append(len(code))
                if kernel in ("loop", "end_if"):
                    continue
                if kernel == "end_loop":
                    start = open_marks.pop()
                    code.append(("repeat_if", [start, _is_quick(sources[start:])], operands))
                else:
                    code.append(("jump_unless" if kernel == "if" else "jump", [], operands))
            else:
                code.append((kernel, params, operands))
            sources.append(instruction)
        return code, sources, assigned

    def is_tiny(self) -> bool:
        for instruction in self.instructions:
            if instruction.kernel == "loop" or instruction.kernel.startswith("list_"):
                return False
        return _is_quick(self.instructions)


def describe_plan(
    instructions: Sequence[Instruction],
    results: Sequence[Buffer],
    assignments: Sequence[tuple[Buffer, Buffer]] = (),
    checked: Sequence[Buffer] = (),
    name: str | None = None,
) -> tuple[Any, ...]:
    """The arguments of a Plan that runs instructions, assigns variables and returns `results`.

    It declines arguments that do not fit the buffers that it uses, or those in `checked`. A plan
    that has a `name` keeps only that as its source, and takes less memory.
    """
    assembler = _Assembler(instructions)
    leaving = [buffer.storage for buffer in (*results, *[value for _, value in assignments])]
    needed = [buffer.storage for buffer in (*checked, *[variable for variable, _ in assignments])]
    variables = assembler.bind([*assembler.spans, *leaving, *needed])
    kept, values = set(leaving), []
    if assignments:
        marks = {x.owner: i for i, x in enumerate(instructions) if x.kernel == "assigned"}
    for variable, value in assignments:
        old = variable.storage
        donates = old not in kept and assembler.can_donate(old, value, marks[variable])
        values.append(assembler.export(value, old if donates else None))
    exported = [assembler.export(buffer) for buffer in results]
    offsets, arena_bytes = lay_out_arena(instructions, assembler.spans, kept)
    for storage, offset in offsets.items():
        assembler.places[storage] = 0, offset
    code, sources, assigned = assembler.encode()
    for (variable, _), result in zip(assignments, values, strict=True):
        variables[variable.storage] += (result, assigned[variable])
    return (
        assembler.slot_count,
        arena_bytes,
        [*assembler.bindings, *variables.values()],
        code,
        exported,
        not assembler.is_tiny(),
        name or Source(sources, assembler.places),
    )
