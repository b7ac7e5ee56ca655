"""Sorted key-value tables in LevelDB's file format, which both checkpoint formats use."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping, Sequence

from headrace._engine.formats.checksums import masked_crc
from headrace._engine.formats.message_files import LFS_POINTER

MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
_BLOCK_BYTES = 1 << 18
_MAX_EXPANSION = 64  # Snappy cannot do better, so a larger declared size is a lie.


def varint(number: int) -> bytes:
    """A number in base 128, the low digits first."""
    digits = bytearray()
    while number >= 128:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def read_varints(data: bytes, position: int, count: int) -> tuple[list[int], int]:
    """`count` numbers, and the position after them. Raises ValueError if the data ends."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if position >= len(data) or shift > 63:
            raise ValueError("a number in it is cut short or too long")
        number |= (data[position] & 127) << shift
        shift += 7
        if data[position] < 128:
            numbers.append(number)
            number = shift = 0
        position += 1
    return numbers, position


def _block_at(data: bytes, offset: int, size: int) -> bytes:
    end = offset + size
    if (
        end + 5 > len(data)
        or masked_crc(data[offset : end + 1]) != struct.unpack_from("<I", data, end + 1)[0]
    ):
        raise ValueError(f"the block at byte {offset} does not match its checksum")
    block = data[offset:end]
    if data[end] == 0:
        return block
    import cramjam

    if data[end] != 1 or read_varints(block, 0, 1)[0][0] > _MAX_EXPANSION * size:
        raise ValueError(f"the block at byte {offset} has an unknown compression")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError:
        raise ValueError(f"the block at byte {offset} cannot be decompressed") from None


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    position, key = 0, b""
    while position < end:
        (shared, fresh, size), position = read_varints(block, position, 3)
        start = position + fresh
        if shared > len(key) or start + size > end:
            raise ValueError("an entry lies outside its block")
        key = key[:shared] + block[position:start]
        position = start + size
        yield key, block[start:position]


def read_table(data: bytes) -> dict[bytes, bytes]:
    """All entries. Raises ValueError with the cause if the data is no intact table."""
    if not data:
        raise ValueError("the file is empty")
    if data.startswith(LFS_POINTER):
        raise ValueError("it is a Git LFS pointer, not the file itself. Run `git lfs pull`")
    if len(data) < _FOOTER_BYTES or not data.endswith(MAGIC):
        raise ValueError("it is cut short, or another kind of file")
    handles = read_varints(data, len(data) - _FOOTER_BYTES, 4)[0]
    table: dict[bytes, bytes] = {}
    end = 0
    for _, handle in _entries(_block_at(data, *handles[2:])):
        offset, size = read_varints(handle, 0, 2)[0]
        if offset < end:
            raise ValueError("its blocks overlap")
        table.update(_entries(_block_at(data, offset, size)))
        end = offset + size
    return table


def table_bytes(entries: Mapping[bytes, bytes]) -> bytes:
    """A table of the entries."""
    output = bytearray()

    def add_block(items: Sequence[tuple[bytes, bytes]]) -> bytes:
        block, starts = bytearray(), []
        for key, value in items:  # Whole keys, so that a search can start at any entry.
            starts.append(len(block))
            block += b"\0" + varint(len(key)) + varint(len(value)) + key + value
        starts = starts or [0]
        block += struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
        handle = varint(len(output)) + varint(len(block))
        output.extend(block + struct.pack("<BI", 0, masked_crc(block, b"\0")))
        return handle

    index, batch, size = [], [], 0
    for position, key in enumerate(sorted(entries), 1):
        batch.append((key, entries[key]))
        size += len(key) + len(entries[key])
        if size >= _BLOCK_BYTES or position == len(entries):
            index.append((key, add_block(batch)))
            batch, size = [], 0
    handles = add_block([]) + add_block(index)
    return bytes(output) + handles.ljust(_FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC
