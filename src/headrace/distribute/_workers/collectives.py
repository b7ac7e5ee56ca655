"""Collectives on arrays.

Each starts with an exchange of fixed size in which every worker says what it is doing. Workers
that are out of step so get an error, where Gloo alone would mix up their bytes. Small values
travel inside that exchange.
"""

from __future__ import annotations

import functools
import json
import math
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace.distribute._workers.link import Link

_FIRST_BYTES, _SMALL_BYTES = 2048, 1536
MERGES: dict[str, Any] = {"Add": np.add, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}


class _Note(NamedTuple):
    """What one worker said."""

    action: str
    dtype: str
    shape: list[int]
    data: bytes


def _padded(data: bytes, size: int) -> np.ndarray:
    return np.frombuffer(data.ljust(size, b"\0"), np.uint8)


def _round_size(size: int) -> int:
    """A power of two, or for large sizes an eighth of one: each size is compiled separately."""
    step = max(4096, 1 << size.bit_length() >> (0 if size < 2**18 else 4))
    return -(-size // step) * step


def _encoded(array: np.ndarray) -> bytes:
    if array.dtype != object:
        return array.tobytes()
    return np.array([len(text) for text in array.flat], np.int64).tobytes() + b"".join(array.flat)


def _decoded(note: _Note, dtype: np.dtype) -> np.ndarray:
    count = math.prod(note.shape)
    if dtype.kind != "O":
        return np.frombuffer(note.data, dtype, count).reshape(note.shape)
    lengths = np.frombuffer(note.data, np.int64, count)
    ends = 8 * count + lengths.cumsum()
    texts = (note.data[end - length : end] for end, length in zip(ends, lengths, strict=True))
    return np.fromiter(texts, object, count).reshape(note.shape)


def _exchange(channel: Any, note: _Note) -> list[_Note]:
    """The notes of all workers."""
    body = json.dumps(note[:3]).encode() + b"\n" + note.data
    message = (8 + len(body)).to_bytes(8, "little") + body
    rows = channel.all_gather(_padded(message[:_FIRST_BYTES], _FIRST_BYTES))
    sizes = [int.from_bytes(row[:8].tobytes(), "little") for row in rows]
    if max(sizes) > _FIRST_BYTES:
        rest = _padded(message[_FIRST_BYTES:], _round_size(max(sizes) - _FIRST_BYTES))
        rows = np.hstack([rows, channel.all_gather(rest)])
    parts = [row[8:size].tobytes().partition(b"\n") for row, size in zip(rows, sizes, strict=True)]
    return [_Note._make([*json.loads(head), data]) for head, _, data in parts]


class Collective(NamedTuple):
    """One use of the link. All workers must give the same `key`."""

    link: Link
    key: str
    timeout: float

    def _agree(self, channel: Any, note: _Note, same_axes: slice) -> list[_Note]:
        notes = _exchange(channel, note._replace(action=f"{note.action} {self.key}"))
        if len({(n.action, n.dtype, len(n.shape), *n.shape[same_axes]) for n in notes}) > 1:
            doings = "; ".join(
                f"{task.name} runs {n.action} on {n.dtype} of shape {tuple(n.shape)}"
                for task, n in zip(self.link.tasks, notes, strict=True)
            )
            raise errors.InvalidArgumentError.of(
                f"the workers are out of step: {doings}. All must run the same collectives in the "
                "same order, which includes creating variables, and reading or saving those that "
                "are synchronized on read."
            )
        return notes

    def reduce(self, value: np.ndarray, merge: str) -> np.ndarray:
        """The workers' values, merged. Each worker gets the very same bits."""
        is_direct = value.nbytes <= _SMALL_BYTES or merge != "Add"
        is_half = value.itemsize == 2 and value.dtype.kind not in "iu"
        wide = np.dtype(np.float32) if is_half else value.dtype

        def transfer(channel: Any) -> np.ndarray:
            note = _note(f"a reduction ({merge})", value, is_direct)
            notes = self._agree(channel, note, slice(None))
            if not is_direct:
                return channel.all_sum(value.astype(wide, copy=False).ravel()).reshape(value.shape)
            parts = (_decoded(each, value.dtype).astype(wide, copy=False) for each in notes)
            with np.errstate(all="ignore"):
                return functools.reduce(MERGES[merge], parts)

        return self.link.run(transfer, self.timeout)

    def gather(self, value: np.ndarray) -> np.ndarray:
        """The workers' values joined along the first axis, where their sizes may differ."""

        def transfer(channel: Any) -> np.ndarray:
            notes = self._agree(channel, _note("a gather", value, True), slice(1, None))
            return np.concatenate([_decoded(note, value.dtype) for note in notes])

        return self.link.run(transfer, self.timeout)

    def broadcast(self, value: np.ndarray, sends: bool) -> np.ndarray:
        """The sender's value. The others pass an array of its type and shape."""
        is_direct = value.nbytes <= _SMALL_BYTES or value.dtype == object

        def transfer(channel: Any) -> np.ndarray:
            note = _note("a broadcast", value, sends and is_direct)
            notes = self._agree(channel, note._replace(data=note.data + b"!" * sends), slice(None))
            senders = [each for each in notes if each.data]
            if len(senders) != 1:
                raise errors.InvalidArgumentError.of(f"{len(senders)} workers send, and one must.")
            if is_direct:
                return _decoded(senders[0], value.dtype)
            # The others add zeros to the bits as integers, which keeps NaN and -0.0 as they are.
            words = _padded(_encoded(value) if sends else b"", _round_size(value.nbytes))
            summed = channel.all_sum(words.view(np.uint32)).view(np.uint8)
            return summed[: value.nbytes].copy().view(value.dtype).reshape(value.shape)

        return self.link.run(transfer, self.timeout)


def _note(action: str, value: np.ndarray, with_data: bool) -> _Note:
    data = _encoded(value) if with_data else b""
    return _Note(action, dtypes.as_dtype(value.dtype).name, list(value.shape), data)
