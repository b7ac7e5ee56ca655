"""Decides where temporaries lie: when each is live, and which can share memory."""

from __future__ import annotations

import bisect
from collections.abc import Container, Sequence

from headrace._engine.backends.cpu.lowering import Buffer, Instruction, Storage

_ALIGNMENT = 64


def lifetimes(
    instructions: Sequence[Instruction], outside: Container[Storage] = ()
) -> dict[Storage, list[int]]:
    """The first and last instruction at which each storage is live.

    What enters a loop from outside stays live to the loop's end, since the body repeats.
    """
    spans: dict[Storage, list[int]] = {}
    loops: list[tuple[int, set[Storage]]] = []
    for index, instruction in enumerate(instructions):
        if instruction.kernel == "loop":
            loops.append((index, set()))
        for buffer in instruction.reads + instruction.writes:
            storage = buffer.storage
            if storage in spans:
                spans[storage][1] = index
            else:
                is_new = storage.kind == "temporary" and storage not in outside
                spans[storage] = [index if is_new else -1, index]
            if loops:
                loops[-1][1].add(storage)
        if instruction.kernel == "end_loop":
            start, used = loops.pop()
            entering = [storage for storage in used if spans[storage][0] < start]
            for storage in entering:
                spans[storage][1] = index
            if loops:
                loops[-1][1].update(entering)
    return spans


def can_replace(instruction: Instruction, old: Storage, new: Storage) -> bool:
    """Whether an instruction that last reads `old` may write `new` over it."""
    if not instruction.in_place or old.nbytes != new.nbytes:
        return False
    if any(write.storage is old for write in instruction.writes):
        return False
    buffers = instruction.reads + instruction.writes
    return all(is_whole(each) for each in buffers if each.storage is old or each.storage is new)


def is_whole(buffer: Buffer) -> bool:
    """Whether a buffer covers all of its storage."""
    return not buffer.offset and buffer.nbytes == buffer.storage.nbytes


class _Arena:
    """Hands out ranges, preferring the smallest gap that fits."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []  # Start and end, in order of address.

    def take(self, nbytes: int) -> int:
        gaps = self._gaps
        fitting = [(end - start, i) for i, (start, end) in enumerate(gaps) if end - start >= nbytes]
        if fitting:
            index = min(fitting)[1]
            start, end = gaps[index]
            gaps[index : index + 1] = [(start + nbytes, end)] if start + nbytes < end else []
            return start
        start = gaps.pop()[0] if gaps and gaps[-1][1] == self.size else self.size
        self.size = start + nbytes
        return start

    def give_back(self, start: int, nbytes: int) -> None:
        gaps, end = self._gaps, start + nbytes
        first = last = bisect.bisect(gaps, (start, end))
        if last < len(gaps) and gaps[last][0] == end:
            end, last = gaps[last][1], last + 1
        if first and gaps[first - 1][1] == start:
            start, first = gaps[first - 1][0], first - 1
        gaps[first:last] = [(start, end)]


def _padded(storage: Storage) -> int:
    return (max(storage.nbytes, 1) + _ALIGNMENT - 1) // _ALIGNMENT * _ALIGNMENT


def lay_out_arena(
    instructions: Sequence[Instruction],
    spans: dict[Storage, list[int]],
    elsewhere: Container[Storage],
) -> tuple[dict[Storage, int], int]:
    """The offset of each temporary that does not lie `elsewhere`, and the size of the arena."""
    starting: dict[int, list[Storage]] = {}
    ending: dict[int, list[Storage]] = {}
    for storage, (first, last) in spans.items():
        if storage.kind == "temporary" and storage not in elsewhere:
            starting.setdefault(first, []).append(storage)
            ending.setdefault(last, []).append(storage)
    arena = _Arena()
    offsets: dict[Storage, int] = {}
    for index in sorted(starting.keys() | ending.keys()):
        instruction, dying = instructions[index], ending.get(index, [])
        for new in starting.get(index, ()):
            for old in dying:
                if spans[old][0] < index and can_replace(instruction, old, new):
                    offsets[new] = offsets[old]
                    dying.remove(old)
                    break
            else:
                offsets[new] = arena.take(_padded(new))
        for old in dying:
            arena.give_back(offsets[old], _padded(old))
    return offsets, arena.size
