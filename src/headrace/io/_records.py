"""Writing TFRecord files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from headrace._engine.formats import records

__all__ = ["TFRecordOptions", "TFRecordWriter"]


class TFRecordCompressionType:
    """The compressions of a TFRecord file, as numbers."""

    NONE, ZLIB, GZIP = range(3)


class TFRecordOptions:
    """A compression, and zlib's settings for it. `flush_mode` and the buffer sizes are hints."""

    compression_type_map: ClassVar = {0: "", 1: "ZLIB", 2: "GZIP"}

    def __init__(
        self, compression_type: Any = None, flush_mode: int | None = None,
        input_buffer_size: int | None = None, output_buffer_size: int | None = None,
        window_bits: int | None = None, compression_level: int | None = None,
        compression_method: int | None = None, mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:  # fmt: skip
        self.get_compression_type_string(compression_type)
        self.compression_type, self.flush_mode = compression_type, flush_mode
        self.input_buffer_size, self.output_buffer_size = input_buffer_size, output_buffer_size
        self.window_bits, self.compression_level = window_bits, compression_level
        self.compression_method, self.mem_level = compression_method, mem_level
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """The name of the compression that options, a number or a name stand for."""
        given = options.compression_type if isinstance(options, TFRecordOptions) else options
        name = cls.compression_type_map.get(given or 0, given)
        if name not in cls.compression_type_map.values():
            raise ValueError(f"Not a valid compression_type: {given!r}. Use 'ZLIB' or 'GZIP'.")
        return name


class TFRecordWriter(records.RecordWriter):
    """Writes records to a file. `options` may be just the name of a compression."""

    def __init__(self, path: Any, options: Any = None) -> None:
        given = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        tuning = {
            "wbits": given.window_bits,
            "level": given.compression_level,
            "method": given.compression_method,
            "memLevel": given.mem_level,
            "strategy": given.compression_strategy,
        }
        chosen = {key: value for key, value in tuning.items() if value is not None}
        super().__init__(path, given.get_compression_type_string(given), **chosen)

    def write(self, record: Any) -> None:
        """Append bytes, text or a scalar string tensor as one record."""
        if not isinstance(record, bytes):
            record = record.numpy() if hasattr(record, "numpy") else record
            record = record.encode() if isinstance(record, str) else record
            if not isinstance(record, (bytes, bytearray, memoryview)):
                hint = ". Call its SerializeToString()" * hasattr(record, "SerializeToString")
                raise TypeError(f"A record must be bytes, got {type(record).__name__}{hint}.")
        super().write(bytes(record))

    def __enter__(self) -> TFRecordWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """The records of a TFRecord file."""
    compression = TFRecordOptions.get_compression_type_string(options)
    next(records.read_chunks(path), None)  # A missing file fails now.
    return records.read_records(path, compression)
