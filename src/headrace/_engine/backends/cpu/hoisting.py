"""Moves work whose inputs rarely change out of a loop, or out of a plan."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from headrace import _native
from headrace._engine.backends.cpu.assembler import describe_plan
from headrace._engine.backends.cpu.lowering import PER_RUN, Buffer, Instruction, Storage

_SMALL_CONSTANT_BYTES = 1024
_ALWAYS_KEPT_BYTES = 1 << 20
_MAX_GROWTH = 16

# Plans for other shapes, and the interpreter, pack the same weights: they find each other here.
_shared: weakref.WeakValueDictionary[Hashable, _native.Plan] = weakref.WeakValueDictionary()


def _split(
    instructions: Sequence[Instruction], level: int, stays: Sequence[bool]
) -> tuple[list[Instruction], list[Instruction]]:
    """The instructions that change less often than `level`, and the others."""
    varying: set[Storage] = set()
    stays = list(stays)
    while True:
        before = len(varying)
        for index, instruction in enumerate(instructions):
            storages = [buffer.storage for buffer in instruction.reads + instruction.writes]
            varies = any(s.level >= level or s in varying or s.kind == "list" for s in storages)
            if varies or stays[index] or not instruction.writes:
                stays[index] = True
                varying.update(s for s in storages[len(instruction.reads) :] if s.level < level)
        if len(varying) == before:
            break
    pairs = list(zip(instructions, stays, strict=True))
    return [each for each, stay in pairs if not stay], [each for each, stay in pairs if stay]


def hoist_from_loop(
    body: Sequence[Instruction], depth: int
) -> tuple[list[Instruction], list[Instruction]]:
    """What can run once before the loop at this depth, and what must repeat."""
    nesting, conditional = 0, []
    for instruction in body:
        nesting += (instruction.kernel == "if") - (instruction.kernel == "end_if")
        conditional.append(nesting > 0)
    return _split(body, depth, conditional)


def _inflates(instruction: Instruction) -> bool:
    """Whether keeping its result would cost much memory, as that of a broadcast does."""
    written = sum([buffer.nbytes for buffer in instruction.writes])
    if written <= _ALWAYS_KEPT_BYTES:
        return False
    return written > _MAX_GROWTH * sum(buffer.nbytes for buffer in instruction.reads)


def _connected(instructions: Sequence[Instruction]) -> Iterable[list[Instruction]]:
    """The instructions in groups that share no temporary."""
    parents = list(range(len(instructions)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_user: dict[Storage, int] = {}
    for index, instruction in enumerate(instructions):
        for buffer in instruction.reads + instruction.writes:
            if buffer.storage.kind == "temporary":
                parents[root(index)] = root(first_user.setdefault(buffer.storage, index))
    groups: dict[int, list[Instruction]] = {}
    for index, instruction in enumerate(instructions):
        groups.setdefault(root(index), []).append(instruction)
    return groups.values()


def _identity(storage: Storage, variable_ids: dict[Storage, int]) -> Hashable:
    if storage.kind != "constant":
        return storage.kind, storage.shape, storage.dtype, variable_ids.get(storage)
    array = storage.source
    if array.nbytes <= _SMALL_CONSTANT_BYTES:
        return array.tobytes()
    return array.ctypes.data, array.shape, array.strides  # The shared plan keeps it alive.


def _share(group: list[Instruction], needed: set[Storage], ids: dict[Storage, int]) -> None:
    """Put a group in a plan of its own, whose results are what others need of it."""
    numbers: dict[Storage, int] = {}
    code: list[Any] = [_native.instruction_set()]
    for instruction in group:
        code += instruction.kernel, instruction.params
        for buffer in instruction.reads + instruction.writes:
            code += numbers.setdefault(buffer.storage, len(numbers)), buffer.offset
    results = [each for each in numbers if each.kind == "temporary" and each in needed]
    if not results:
        return
    variables = [each for each in numbers if each.kind == "variable"]
    key = (*code, *[(_identity(each, ids), each in results) for each in numbers])
    positions = [variable.source for variable in variables]
    plan = _shared.get(key)
    if plan is None:
        for position, variable in enumerate(variables):
            variable.source = position
        arguments = describe_plan(group, [Buffer.covering(each) for each in results])
        plan = _shared[key] = _native.Plan(*arguments)
        for position, variable in zip(positions, variables, strict=True):
            variable.source = position
    for result in results:
        result.kind, result.source = "hoisted", (plan, positions, results)


def hoist_from_plan(
    instructions: list[Instruction],
    leaving: Iterable[Buffer],
    variable_ids: dict[Storage, int] | None = None,
) -> list[Instruction]:
    """The instructions that must run each time. The rest run once per version of their variables.

    `leaving` lists the results, and `variable_ids` tells which variables are the same across plans.
    """
    if all(each.writes and each.writes[0].storage.level >= PER_RUN for each in instructions):
        return instructions
    hoisted, remaining = _split(instructions, PER_RUN, list(map(_inflates, instructions)))
    needed = {buffer.storage for instruction in remaining for buffer in instruction.reads}
    needed.update(buffer.storage for buffer in leaving)
    for group in _connected(hoisted):
        _share(group, needed, variable_ids or {})
    return remaining
