"""Parts of a tensor, as partitioned variables are stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

Extents = tuple[tuple[int, int], ...]  # The start and length along each axis. -1 means all.


def extents_of(proto: Any) -> Extents:
    """The extents in a TensorSliceProto."""
    return tuple((e.start, e.length if e.HasField("length") else -1) for e in proto.extent)


def parse_spec(spec: str) -> tuple[tuple[int, ...], Extents]:
    """The full shape and the extents in a text such as `10 4 0,5:-`."""
    *sizes, parts = spec.split()
    pairs = [("0", "-1") if part == "-" else part.split(",") for part in parts.split(":")]
    return tuple(map(int, sizes)), tuple((int(start), int(length)) for start, length in pairs)


def format_spec(shape: Sequence[int], extents: Extents) -> str:
    """The inverse of `parse_spec`."""
    parts = ":".join("-" if length < 0 else f"{start},{length}" for start, length in extents)
    return " ".join([*map(str, shape), parts])


def as_index(extents: Extents, shape: Sequence[int]) -> tuple[slice, ...]:
    """The extents as a NumPy index. Raises ValueError if they leave the shape."""
    if len(extents) != len(shape) or any(
        start < 0 or length < -1 or start + max(length, 0) > size
        for (start, length), size in zip(extents, shape, strict=True)
    ):
        raise ValueError(f"the slice {extents} does not lie within the shape {tuple(shape)}")
    return tuple(slice(start, None if length < 0 else start + length) for start, length in extents)


def _signed(number: int) -> bytes:
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    header = (1 << size) - 1 << 7 * size  # As many leading ones as there are bytes.
    return (number % (1 << 8 * size) ^ header).to_bytes(size, "big")


def slice_key(name: bytes, extents: Extents) -> bytes:
    """The table key of one part of a tensor, in a code that sorts as its fields do."""
    text = b"".join({0: b"\0\xff", 255: b"\xff\0"}.get(byte, bytes([byte])) for byte in name)
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0" + text + b"\0\1" + rank + b"".join(_signed(n) for pair in extents for n in pair)
