"""The op of TensorFlow 1's reader for TFRecord files."""

from __future__ import annotations

from headrace._engine.core.origin import Origin
from headrace._engine.formats.records import read_records
from headrace._engine.ops.files import permitted_path
from headrace._engine.ops.readers import Records, define_reader

_FRAME_BYTES = 16  # A record's length and two checksums.


def _records(name: bytes, origin: Origin | None, compression_type: str) -> Records:
    offset = 0
    for record in read_records(permitted_path(name, origin), compression_type):
        yield b"%s:%d" % (name, offset), record
        offset += len(record) + _FRAME_BYTES


define_reader("TFRecordReaderV2", _records, compression_type="")
