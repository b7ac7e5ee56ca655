"""TFRecord files, plain or compressed, read and written as streams.

A record is its length in 8 bytes, the checksum of those, the data, and the data's checksum.
"""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from google_crc32c import value as crc32c

from headrace._engine.core import errors
from headrace._engine.core.origin import as_op_error
from headrace._engine.formats.message_files import LFS_POINTER
from headrace._engine.ops._paths import local_path

_CHUNK = 1 << 18
_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}


def _checksum(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def check_compression(compression: str) -> None:
    """Raise InvalidArgumentError for a compression that does not exist."""
    if compression and compression not in WINDOW_BITS:
        raise errors.InvalidArgumentError.of(
            f"Unsupported compression type {compression!r}. Use '', 'ZLIB' or 'GZIP'."
        )


def _inflated(file: io.RawIOBase, path: str, compression: str) -> Iterator[bytes]:
    stream = None
    try:
        while data := file.read(_CHUNK):
            while data:  # Concatenated files are several streams.
                stream = stream or zlib.decompressobj(WINDOW_BITS[compression])
                yield stream.decompress(data, _CHUNK)
                data = stream.unused_data if stream.eof else stream.unconsumed_tail
                stream = None if stream.eof else stream
        if stream is not None:
            yield stream.flush()
    except zlib.error as error:
        raise errors.DataLossError.of(
            f"Cannot read {path} as {compression}: it is damaged, or is not compressed that way "
            f"({error})."
        ) from None
    if stream is not None and not stream.eof:
        raise errors.DataLossError.of(
            f"{path} is cut short: its {compression} stream has no end. Was its writer closed?"
        )


def read_chunks(path: Any, compression: str = "", offset: int = 0) -> Iterator[bytes]:
    """The uncompressed contents of a file, piece by piece, from a position in the file."""
    check_compression(compression)
    path = local_path(path)
    try:
        with open(path, "rb", buffering=0) as file:
            if offset:
                file.seek(offset)
            if compression:
                yield from _inflated(file, path, compression)
            else:
                yield from iter(lambda: file.read(_CHUNK), b"")
    except OSError as error:
        raise as_op_error(error) from None


def _damage(path: Any, offset: int, part: str, start: bytes) -> errors.OpError:
    hint = ""
    if offset == 0 and part == "length":
        kind = "GZIP" if start[:2] == b"\x1f\x8b" else "ZLIB" if start[:1] == b"\x78" else ""
        hint = f" Pass compression_type={kind!r}." if kind else " Is it a TFRecord file?"
        if start.startswith(LFS_POINTER):
            hint = " The file is a Git LFS pointer. Run `git lfs pull`."
    return errors.DataLossError.of(
        f"Corrupted record at offset {offset} of {local_path(path)}: the checksum of its {part} "
        f"is wrong.{hint}"
    )


def _split(buffer: bytes, records: list[bytes]) -> tuple[int, int, str]:
    """Append the whole records at the start of a buffer.

    Returns their end, how many bytes the next one needs, and which part of it is damaged, if any.
    """
    position, size, checked = 0, len(buffer), None
    while position + 12 <= size:
        header = _HEADER.unpack_from(buffer, position)
        if header != checked and header[1] != _checksum(buffer[position : position + 8]):
            return position, 0, "length"
        checked, end = header, position + 12 + header[0]
        if end + 4 > size:
            return position, header[0] + 16, ""
        data = buffer[position + 12 : end]
        if _CHECKSUM.unpack_from(buffer, end)[0] != _checksum(data):
            return position, 0, "data"
        records.append(data)
        position = end + 4
    return position, 12, ""


def read_record_batches(path: Any, compression: str = "", offset: int = 0) -> Iterator[list[bytes]]:
    """The records of a file, as many at a time as one read gives. Damage raises DataLossError."""
    pieces: list[bytes] = []
    held, needed = 0, 12
    for chunk in read_chunks(path, compression, offset):
        pieces.append(chunk)
        held += len(chunk)
        if held >= needed:
            buffer, records = b"".join(pieces), list[bytes]()
            end, needed, damaged = _split(buffer, records)
            pieces, held, offset = [buffer[end:]], held - end, offset + end
            if records:
                yield records
            if damaged:
                raise _damage(path, offset, damaged, buffer)
    if held:
        raise errors.DataLossError.of(
            f"Truncated record at offset {offset} of {local_path(path)}: the file ends after "
            f"{held} of its bytes."
        )


def read_records(path: Any, compression: str = "") -> Iterator[bytes]:
    """The records of a file, one by one."""
    for records in read_record_batches(path, compression):
        yield from records


class RecordWriter:
    """Writes records to a new file. `tuning` has the keywords of `zlib.compressobj`."""

    _file: Any = None

    def __init__(self, path: Any, compression: str = "", **tuning: int) -> None:
        check_compression(compression)
        self.path = local_path(path)
        self._stream = None
        if compression:
            self._stream = zlib.compressobj(**{"wbits": WINDOW_BITS[compression], **tuning})  # type: ignore[arg-type]
        try:
            self._file = open(self.path, "wb")  # noqa: SIM115
        except OSError as error:
            raise as_op_error(error) from None

    def _failure(self, error: OSError) -> errors.OpError:
        return as_op_error(OSError(error.errno, error.strerror, self.path))

    def _check_open(self) -> None:
        if self._file is None:
            raise errors.FailedPreconditionError.of(f"Writer is closed: {self.path}.")

    def write(self, record: bytes) -> None:
        """Append a record."""
        self._check_open()
        length = len(record).to_bytes(8, "little")
        checksums = _CHECKSUM.pack(_checksum(length)), _CHECKSUM.pack(_checksum(record))
        data = b"".join((length, checksums[0], record, checksums[1]))
        try:
            self._file.write(self._stream.compress(data) if self._stream else data)
        except OSError as error:
            raise self._failure(error) from None

    def flush(self) -> None:
        """Let readers see all records written so far."""
        self._check_open()
        try:
            self._file.write(self._stream.flush(zlib.Z_SYNC_FLUSH) if self._stream else b"")
            self._file.flush()
        except OSError as error:
            raise self._failure(error) from None

    def close(self) -> None:
        """Finish the file. Closing it again does nothing."""
        file, self._file = self._file, None
        if file is not None:
            try:
                with file:
                    file.write(self._stream.flush() if self._stream else b"")
            except OSError as error:
                raise self._failure(error) from None

    __del__ = close
