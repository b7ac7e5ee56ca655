"""Readers, and TensorFlow 1's top-level names for queues."""

from __future__ import annotations

import importlib
from typing import Any

import headrace as tf
from headrace._engine.core.lookup import raw
from headrace.queue._queues import FIFOQueue, PaddingFIFOQueue, QueueBase, RandomShuffleQueue

__all__ = [
    "FIFOQueue", "FixedLengthRecordReader", "IdentityReader", "PaddingFIFOQueue", "QueueBase",
    "RandomShuffleQueue", "ReaderBase", "TFRecordReader", "TextLineReader", "WholeFileReader",
]  # fmt: skip


class ReaderBase:
    """Reads the records of the files whose names a queue gives."""

    def __init__(self, reader_ref: Any, supports_serialize: bool = False) -> None:
        if tf.executing_eagerly():
            raise RuntimeError("Readers need a graph. In eager mode, use tf.data.")
        self.reader_ref = reader_ref

    def read(self, queue: Any, name: str | None = None) -> Any:
        """The key and value of the next record."""
        return raw.ReaderReadV2(self.reader_ref, getattr(queue, "queue_ref", queue), name=name)

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        """The keys and values of the next records. There are fewer at the end of a file."""
        handle = getattr(queue, "queue_ref", queue)
        return raw.ReaderReadUpToV2(self.reader_ref, handle, num_records, name=name)

    def num_records_produced(self, name: str | None = None) -> Any:
        """How many records were read."""
        return raw.ReaderNumRecordsProducedV2(self.reader_ref, name=name)

    def num_work_units_completed(self, name: str | None = None) -> Any:
        """How many files were finished."""
        return raw.ReaderNumWorkUnitsCompletedV2(self.reader_ref, name=name)

    def reset(self, name: str | None = None) -> Any:
        """Forget the current file and the counts."""
        return raw.ReaderResetV2(self.reader_ref, name=name)


class IdentityReader(ReaderBase):
    """Gives each string of the queue as both key and value."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.IdentityReaderV2(name=name))


class WholeFileReader(ReaderBase):
    """Gives each file as one record."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(raw.WholeFileReaderV2(name=name))


class TextLineReader(ReaderBase):
    """Gives lines, without their endings."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(raw.TextLineReaderV2(skip_header_lines=skip_header_lines or 0, name=name))


class FixedLengthRecordReader(ReaderBase):
    """Gives pieces of `record_bytes`, which start every `hop_bytes`."""

    def __init__(
        self, record_bytes: int, header_bytes: int | None = None, footer_bytes: int | None = None,
        hop_bytes: int | None = None, name: str | None = None, encoding: str | None = None,
    ) -> None:  # fmt: skip
        given = {
            k: v for k, v in locals().items() if v is not None and k not in ("self", "__class__")
        }
        super().__init__(raw.FixedLengthRecordReaderV2(**given))


class TFRecordReader(ReaderBase):
    """Gives the records of TFRecord files."""

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        from headrace.io import TFRecordOptions

        importlib.import_module("headrace._engine.formats.record_reader")
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(raw.TFRecordReaderV2(compression_type=compression, name=name))
