"""TensorFlow 1's readers, which take file names from a queue and give the files' records."""

from __future__ import annotations

import functools
import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.locks import new_lock
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.shape import SCALAR, TensorShape
from headrace._engine.ops._queue import Queue
from headrace._engine.ops._rules import scalar_shape
from headrace._engine.ops._strings import one_string, scalar, strings
from headrace._engine.ops.files import permitted_path
from headrace._engine.ops.queues import define_resource, queue_of

Records = Iterator[tuple[bytes, bytes]]  # Keys and values.


class Reader:
    """Goes through `records(name)` for each name in a queue."""

    def __init__(self, records: Callable[[bytes], Records]) -> None:
        self._records, self._lock = records, new_lock()
        self.reset()

    def reset(self) -> None:
        """Drop the current file, and the counts."""
        self._current: Records | None = None
        self.produced = self.completed = 0

    def read(self, queue: Queue, limit: int) -> list[tuple[bytes, bytes]]:
        """At least one record and at most `limit`, all from one file."""
        found: list[tuple[bytes, bytes]] = []
        with self._lock:
            while not found and limit > 0:
                if self._current is None:
                    self._current = self._records(scalar(queue.take(1)[0][0], "a file name"))
                for record in self._current:
                    found.append(record)
                    if len(found) == limit:
                        break
                else:
                    self._current, self.completed = None, self.completed + 1
            self.produced += len(found)
        return found


def define_reader(op_type: str, records: Callable[..., Records], **attrs: Any) -> None:
    """Define the op of a reader, given `records(name, origin, **attrs)`."""

    def make(origin: Origin | None, **own: Any) -> Reader:
        return Reader(functools.partial(records, origin=origin, **own))

    define_resource(op_type, "reader_handle", make, **attrs)


def _whole_file(name: bytes, origin: Origin | None) -> Records:
    with open(permitted_path(name, origin), "rb") as file:
        yield name, file.read()


def _lines(name: bytes, origin: Origin | None, skip_header_lines: int) -> Records:
    with open(permitted_path(name, origin), "rb") as file:
        for number, line in enumerate(file, 1):
            if number > skip_header_lines:
                yield b"%s:%d" % (name, number), line.rstrip(b"\n").replace(b"\r", b"")


def _fixed_length(
    name: bytes, origin: Origin | None, header_bytes: int, record_bytes: int, footer_bytes: int,
    hop_bytes: int, encoding: str,
) -> Records:  # fmt: skip
    if record_bytes <= 0 or min(header_bytes, footer_bytes, hop_bytes) < 0:
        raise ValueError("record_bytes must be positive, and the other sizes not negative.")
    path = permitted_path(name, origin)
    if encoding in ("GZIP", "ZLIB"):
        with open(path, "rb") as file:
            data: Any = (gzip if encoding == "GZIP" else zlib).decompress(file.read())
    elif encoding:
        raise errors.InvalidArgumentError.of(f"Unknown encoding {encoding!r}. Use GZIP or ZLIB.")
    else:
        data = np.memmap(path, mode="r") if os.path.getsize(path) else b""
    last = len(data) - footer_bytes - record_bytes
    for number, start in enumerate(range(header_bytes, last + 1, hop_bytes or record_bytes)):
        yield b"%s:%d" % (name, number), bytes(data[start : start + record_bytes])


define_reader("IdentityReaderV2", lambda name, origin: iter([(name, name)]))
define_reader("WholeFileReaderV2", _whole_file)
define_reader("TextLineReaderV2", _lines, skip_header_lines=0)
define_reader(
    "FixedLengthRecordReaderV2",
    _fixed_length,
    header_bytes=0,
    record_bytes=int,
    footer_bytes=0,
    hop_bytes=0,
    encoding="",
)


def _define(op_type: str, rest: str) -> Any:
    return define_op(op_type, f"reader_handle: resource{rest}", Effect.WRITES).no_gradient()


def _reader(handle: np.ndarray) -> Reader:
    if not isinstance(handle.item(), Reader):
        raise ValueError("the handle does not stand for a reader.")
    return handle.item()


read = _define("ReaderReadV2", ", queue_handle: resource -> key: string, value: string")
read.shape(lambda reader, queue: (SCALAR, SCALAR))


@read.kernel
def _read_kernel(reader: np.ndarray, queue: np.ndarray) -> Any:
    (record,) = _reader(reader).read(queue_of(queue, [dtypes.string]), 1)
    return tuple(map(one_string, record))


read_up_to = _define(
    "ReaderReadUpToV2",
    ", queue_handle: resource, num_records: int64 -> keys: string, values: string",
)
read_up_to.shape(lambda reader, queue, count: (TensorShape([None]),) * 2)


@read_up_to.kernel
def _read_up_to_kernel(reader: np.ndarray, queue: np.ndarray, count: np.ndarray) -> Any:
    found = _reader(reader).read(queue_of(queue, [dtypes.string]), scalar(count, "num_records"))
    return strings(key for key, _ in found), strings(value for _, value in found)


produced = _define("ReaderNumRecordsProducedV2", " -> records_produced: int64")
produced.shape(scalar_shape)
produced.kernel(lambda reader: _reader(reader).produced)

completed = _define("ReaderNumWorkUnitsCompletedV2", " -> units_completed: int64")
completed.shape(scalar_shape)
completed.kernel(lambda reader: _reader(reader).completed)

_define("ReaderResetV2", " ->").kernel(lambda reader: _reader(reader).reset())
