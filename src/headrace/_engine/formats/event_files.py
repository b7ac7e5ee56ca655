"""The event files that TensorBoard reads."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterator
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.locks import new_lock
from headrace._engine.core.origin import as_op_error
from headrace._engine.formats import protos, records
from headrace._engine.ops._paths import local_path

_numbers = itertools.count()


class EventFile:
    """A new event file in a folder. Each event is handed to the system at once, so none is lost."""

    def __init__(self, folder: Any, suffix: str = "") -> None:
        folder = local_path(folder)
        try:
            os.makedirs(folder or os.curdir, exist_ok=True)
        except OSError as error:
            raise as_op_error(error) from None
        if os.sep in suffix:
            raise errors.InvalidArgumentError.of(f"The file suffix {suffix!r} holds a slash.")
        name = f"{int(time.time()):010}.{os.uname().nodename}.{os.getpid()}.{next(_numbers)}"
        self._file = records.RecordWriter(
            os.path.join(folder, f"events.out.tfevents.{name}{suffix}")
        )
        self._lock = new_lock()
        self.add(file_version="brain.Event:2", source_metadata={"writer": "headrace"})

    def write(self, event: Any) -> None:
        """Append an Event message."""
        with self._lock:
            self._file.write(event.SerializeToString())
            self._file.flush()

    def add(self, **fields: Any) -> None:
        """Append an event with these fields and the current time."""
        self.write(protos.Event(wall_time=time.time(), **fields))

    def close(self) -> None:
        """Close the file."""
        with self._lock:
            self._file.close()


class summary_iterator:
    """The Event messages of a file. After the last one, it goes on if the file has grown."""

    def __init__(self, path: Any) -> None:
        self._path, self._offset = local_path(path), 0
        self._records: Iterator[bytes] | None = None
        next(records.read_chunks(self._path), None)  # A missing file fails now.

    def __iter__(self) -> summary_iterator:
        return self

    def __next__(self) -> Any:
        if self._records is None:
            batches = records.read_record_batches(self._path, offset=self._offset)
            self._records = itertools.chain.from_iterable(batches)
        try:
            record = next(self._records)
        except (StopIteration, errors.OpError):
            self._records = None
            raise
        self._offset += len(record) + 16
        return protos.Event.FromString(record)

    next = __next__
