"""Writes tensor bundles: `prefix.index`, and the values in `prefix.data-00000-of-00001`."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import struct
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.origin import as_op_error
from headrace._engine.formats import protos
from headrace._engine.formats.checkpoints import slices
from headrace._engine.formats.checkpoints.table import read_table, table_bytes, varint
from headrace._engine.formats.checksums import masked_crc
from headrace._engine.formats.message_files import write_atomically
from headrace._engine.formats.tensor_protos import write_shape

Part = tuple[str, np.ndarray, DType, str]  # A key, a value, its dtype, and a slice spec or "".
_LEFTOVERS = r"(\.index|\.data-\d{5}-of-\d{5})?\.tmp[0-9a-f]{16}(\.copy)?"  # Of a killed save.


def data_path(prefix: str, shard: int, count: int) -> str:
    """The name of one data file."""
    return f"{prefix}.data-{shard:05d}-of-{count:05d}"


def files_of(prefix: str, suffix: str = r"\.data-\d{5}-of-\d{5}") -> list[str]:
    """The files of a bundle, by default those with data. `prefix` is never a pattern."""
    folder, name = os.path.split(prefix)
    own = re.compile(re.escape(name) + suffix)
    names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
    return [os.path.join(folder, each) for each in sorted(names) if own.fullmatch(each)]


def packed_lengths(lengths: Iterable[int]) -> bytes:
    """String lengths in the form that their checksum covers."""
    return b"".join(struct.pack("<I" if n < 2**32 else "<Q", n) for n in lengths)


def _write_value(file: BinaryIO, array: np.ndarray, dtype: DType) -> Any:
    entry = protos.BundleEntryProto(dtype=dtype.as_datatype_enum, offset=file.tell())
    write_shape(entry.shape, array.shape)
    if dtype is dtypes.string:
        texts = array.ravel().tolist()
        lengths = packed_lengths(map(len, texts))
        rest = struct.pack("<I", masked_crc(lengths)) + b"".join(texts)
        file.write(b"".join(varint(len(text)) for text in texts) + rest)
        entry.crc32c = masked_crc(lengths, rest)
    elif dtype.is_numpy_compatible:
        data: Any = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        file.write(data)
        entry.crc32c = masked_crc(data)
    else:
        raise NotImplementedError(f"a {dtype.name} tensor cannot be stored in a checkpoint.")
    entry.size = file.tell() - entry.offset
    return entry


def _write_data(file: BinaryIO, parts: Iterable[Part]) -> dict[bytes, bytes]:
    entries: dict[bytes, Any] = {}
    for name, array, dtype, spec in parts:
        key = name.encode("utf-8", "surrogateescape")
        if spec:
            shape, extents = slices.parse_spec(spec)
            if np.broadcast_to(0, shape)[slices.as_index(extents, shape)].shape != array.shape:
                raise ValueError(
                    f"{name!r} has shape {array.shape}, which is not the slice {spec!r}."
                )
            whole = entries.setdefault(key, protos.BundleEntryProto(dtype=dtype.as_datatype_enum))
            if not whole.slices:
                write_shape(whole.shape, shape)
            whole.slices.add().extent.extend(
                protos.TensorSliceProto.Extent(start=start, length=None if length < 0 else length)
                for start, length in extents
            )
            key = slices.slice_key(key, extents)
        if key in entries or not key:
            raise ValueError(f"the key {name!r} is empty or occurs twice.")
        entries[key] = _write_value(file, array, dtype)
    return {key: entry.SerializeToString() for key, entry in entries.items()}


def sync_folder(path: str) -> None:
    """Make the renames in the folder of `path` survive a crash, where the system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(os.path.dirname(path) or ".", os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _publish(prefix: str, data: str, entries: dict[bytes, bytes], shards: int) -> None:
    """Put the data file in place, then the index that refers to it."""
    os.replace(data, data_path(prefix, 0, shards))
    for shard in range(1, shards):
        write_atomically(data_path(prefix, shard, shards), b"")
    sync_folder(prefix)
    header = protos.BundleHeaderProto(num_shards=shards, version={"producer": 1})
    write_atomically(f"{prefix}.index", table_bytes(entries | {b"": header.SerializeToString()}))
    sync_folder(prefix)


def _duplicate(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        with open(source, "rb") as old, open(target, "wb") as new:
            shutil.copyfileobj(old, new)
            new.flush()
            os.fsync(new.fileno())


def _shard_count(prefix: str) -> int:
    """The number of data files that the bundle at `prefix` uses, or 0 if there is none."""
    try:
        with open(f"{prefix}.index", "rb") as file:
            return protos.BundleHeaderProto.FromString(read_table(file.read())[b""]).num_shards
    except (OSError, ValueError, KeyError):
        return 0


def write_parts(prefix: str, parts: Iterable[Part]) -> None:
    """Write a bundle. Whenever this stops, the old bundle at `prefix` or the new one is whole."""
    temporary = f"{prefix}.tmp{os.urandom(8).hex()}"
    spare = f"{temporary}.copy"
    try:
        os.makedirs(os.path.dirname(prefix) or ".", exist_ok=True)
        for path in files_of(prefix, _LEFTOVERS):
            os.remove(path)
        with open(temporary, "wb") as file:
            entries = _write_data(file, parts)
            file.flush()
            os.fsync(file.fileno())
        if _shard_count(prefix) == 1:
            # Two files cannot change at once. So the index first moves to data files with other
            # names, those of a bundle with two shards, which frees the usual name.
            _duplicate(temporary, spare)
            _publish(prefix, spare, entries, shards=2)
        _publish(prefix, temporary, entries, shards=1)
        for path in files_of(prefix):
            if path != data_path(prefix, 0, 1):
                os.remove(path)
    except OSError as error:
        raise as_op_error(error) from None
    finally:
        for path in (temporary, spare):
            with contextlib.suppress(OSError):
                os.remove(path)


def write_bundle(prefix: str, tensors: Mapping[str, tuple[np.ndarray, DType]]) -> None:
    """Write whole tensors, by key."""
    write_parts(prefix, [(key, array, dtype, "") for key, (array, dtype) in tensors.items()])
