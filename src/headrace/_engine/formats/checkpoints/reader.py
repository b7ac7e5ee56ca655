"""Reads checkpoints: tensor bundles, and the older format of one table."""

from __future__ import annotations

import contextlib
import glob
import itertools
import math
import os
import struct
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.dtypes import DType
from headrace._engine.core.origin import as_op_error
from headrace._engine.formats import protos
from headrace._engine.formats.checkpoints import slices
from headrace._engine.formats.checkpoints.bundle import Part, data_path, packed_lengths
from headrace._engine.formats.checkpoints.table import read_table, read_varints
from headrace._engine.formats.checksums import masked_crc
from headrace._engine.formats.message_files import LFS_POINTER
from headrace._engine.formats.tensor_protos import read_tensor, write_shape

_MAX_SHARDS = 100_000  # File names have five digits for it.


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    from google.protobuf.message import DecodeError

    try:
        yield
    except (ValueError, TypeError, DecodeError) as error:
        raise errors.DataLossError.of(f"Cannot read the checkpoint file {path}: {error}.") from None
    except OSError as error:
        raise as_op_error(error) from None


def _table_in(path: str) -> dict[bytes, bytes]:
    with open(path, "rb") as file:
        table = read_table(file.read())
    if b"" not in table:
        raise ValueError("it has no header")
    return table


def _sizes(shape: Any) -> tuple[int, ...]:
    sizes = tuple(dim.size for dim in shape.dim)
    if min(sizes, default=0) < 0:
        raise ValueError(f"it declares the shape {sizes}")
    return sizes


class CheckpointReader:
    """The tensors of a checkpoint, by key."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.dtypes: dict[str, DType] = {}

    def _read(self, key: str) -> np.ndarray:
        raise NotImplementedError

    def read(self, key: str) -> np.ndarray:
        """The value under a key, after checking it against its checksum."""
        if key not in self.shapes:
            raise errors.NotFoundError.of(f"Key {key} not found in checkpoint {self.prefix}.")
        return self._read(key)

    def parts(self) -> Iterator[Part]:
        """Each stored tensor or slice, as `write_parts` takes them."""
        return ((key, self.read(key), self.dtypes[key], "") for key in self.shapes)

    def _assemble(self, key: str, parts: list[tuple[slices.Extents, np.ndarray]]) -> np.ndarray:
        shape = self.shapes[key]
        if sum(part.size for _, part in parts) != math.prod(shape):
            raise ValueError(f"the stored slices of {key} do not make up its shape {shape}")
        whole, covered = np.empty(shape, self.dtypes[key].numpy), np.zeros(shape, bool)
        for extents, part in parts:
            index = slices.as_index(extents, shape)
            whole[index], covered[index] = part.reshape(covered[index].shape), True
        if not covered.all():
            raise ValueError(f"the stored slices of {key} overlap")
        return whole

    def get_tensor(self, tensor_str: Any) -> Any:
        """The value under a key, as a NumPy array or scalar."""
        return self.read(os.fsdecode(tensor_str))[()]

    def has_tensor(self, tensor_str: Any) -> bool:
        """Whether there is a value under a key."""
        return os.fsdecode(tensor_str) in self.shapes

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """The shape of each value."""
        return {key: list(shape) for key, shape in self.shapes.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        """The dtype of each value."""
        return dict(self.dtypes)

    def debug_string(self) -> bytes:
        """One line for each value."""
        lines = [
            f"{key} (DT_{protos.DataType.Name(self.dtypes[key].as_datatype_enum)[3:]}) "
            f"[{','.join(map(str, shape))}]\n"
            for key, shape in self.shapes.items()
        ]
        return "".join(lines).encode("utf-8", "surrogateescape")


class _BundleReader(CheckpointReader):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        self._files: dict[int, int] = {}
        weakref.finalize(self, _close, self._files)
        with _blaming(f"{prefix}.index"):
            table = _table_in(f"{prefix}.index")
            header = protos.BundleHeaderProto.FromString(table.pop(b""))
            if (
                header.endianness
                or header.version.min_consumer > 1
                or header.num_shards > _MAX_SHARDS
            ):
                raise ValueError("it is big-endian, or of a later format")
            self._shards = header.num_shards
            self._entries = {k: protos.BundleEntryProto.FromString(v) for k, v in table.items()}
            for key, entry in self._entries.items():
                if not key.startswith(b"\0"):  # Such keys hold slices.
                    name = key.decode("utf-8", "surrogateescape")
                    self.shapes[name], self.dtypes[name] = (
                        _sizes(entry.shape),
                        dtypes.as_dtype(entry.dtype),
                    )
        if self._shards == 1:
            # A delayed restore still works after a later save has replaced or removed the file.
            with contextlib.suppress(OSError):
                self._file(0)

    def _file(self, shard: int) -> int:
        if shard not in self._files:
            self._files[shard] = os.open(data_path(self.prefix, shard, self._shards), os.O_RDONLY)
        return self._files[shard]

    def _read(self, key: str) -> np.ndarray:
        entry = self._entries[key.encode("utf-8", "surrogateescape")]
        if not entry.slices:
            return self._value(key, entry)
        with _blaming(f"{self.prefix}.index"):
            return self._assemble(key, list(self._slices(key)))

    def _slices(self, key: str) -> Iterator[tuple[slices.Extents, np.ndarray]]:
        name = key.encode("utf-8", "surrogateescape")
        for extents in map(slices.extents_of, self._entries[name].slices):
            part = self._entries.get(slices.slice_key(name, extents))
            if part is None:
                raise ValueError(f"a slice of {key} is missing")
            yield extents, self._value(key, part)

    def parts(self) -> Iterator[Part]:
        """Each stored tensor or slice. A shard may hold only some slices of a tensor."""
        for key, shape in self.shapes.items():
            pieces = [(value, slices.format_spec(shape, at)) for at, value in self._slices(key)]
            for value, spec in pieces or [(self.read(key), "")]:
                yield key, value, self.dtypes[key], spec

    def _value(self, key: str, entry: Any) -> np.ndarray:
        with _blaming(data_path(self.prefix, entry.shard_id, self._shards)):
            shape, dtype = _sizes(entry.shape), dtypes.as_dtype(entry.dtype)
            if not dtype.is_numpy_compatible:
                raise errors.UnimplementedError.of(f"{key} in {self.prefix} is a {dtype.name}.")
            data = self._bytes(key, entry)
            if dtype is dtypes.string:
                array, checksum = _strings(data.tobytes(), math.prod(shape))
            elif entry.size == math.prod(shape) * dtype.size:
                array, checksum = data.view(dtype.numpy), masked_crc(data)
            else:
                raise ValueError(f"{key} has {entry.size} bytes, which is not its shape {shape}")
            if checksum != entry.crc32c:
                raise ValueError(f"{key} does not match its checksum")
            return array.reshape(shape)

    def _bytes(self, key: str, entry: Any) -> np.ndarray:
        file = self._file(entry.shard_id)
        if os.pread(file, len(LFS_POINTER), 0) == LFS_POINTER:
            raise ValueError("it is a Git LFS pointer, not the file itself. Run `git lfs pull`")
        if min(entry.offset, entry.size) < 0 or entry.offset + entry.size > os.fstat(file).st_size:
            raise ValueError(f"it is cut short, and ends before {key} does")
        data, done = np.empty(entry.size, np.uint8), 0
        while done < entry.size:
            count = os.preadv(file, [data[done:]], entry.offset + done)  # type: ignore[list-item]
            if not count:
                raise ValueError(f"it ends before {key} does")
            done += count
        return data


def _close(files: dict[int, int]) -> None:
    for descriptor in files.values():
        os.close(descriptor)


def _strings(data: bytes, count: int) -> tuple[np.ndarray, int]:
    """All lengths, their checksum, then all bytes. Returns the strings and the whole checksum."""
    lengths, start = read_varints(data, 0, count)
    if start + struct.calcsize("<I") + sum(lengths) != len(data):
        raise ValueError("the lengths of its strings do not add up")
    ends = np.cumsum([start + 4, *lengths]).tolist()
    texts = np.array([data[a:b] for a, b in itertools.pairwise(ends)], object)
    return texts, masked_crc(packed_lengths(lengths), data[start:])


class _TableReader(CheckpointReader):
    """The format before TensorFlow 0.12: each file is a table of messages that hold the values."""

    def __init__(self, pattern: str, paths: list[str]) -> None:
        super().__init__(pattern)
        self._parts: dict[str, list[Any]] = {}
        for path in paths:
            with _blaming(path):
                for value in _table_in(path).values():
                    message = protos.SavedTensorSlices.FromString(value)
                    for meta in message.meta.tensor:
                        self.shapes[meta.name] = _sizes(meta.shape)
                        self.dtypes[meta.name] = dtypes.as_dtype(meta.type)
                    self._parts.setdefault(message.data.name, []).append(message.data)

    def _read(self, key: str) -> np.ndarray:
        with _blaming(self.prefix):
            shape, parts = self.shapes[key], []
            for part in self._parts.get(key, ()):
                extents = slices.extents_of(part.slice)
                sizes = np.broadcast_to(0, shape)[slices.as_index(extents, shape)].shape
                if math.prod(sizes) > part.data.ByteSize():
                    raise ValueError(f"{key} has fewer values than its shape {shape}")
                part.data.dtype = self.dtypes[key].as_datatype_enum
                part.data.ClearField("tensor_shape")
                write_shape(part.data.tensor_shape, sizes)
                parts.append((extents, read_tensor(part.data)))
            return self._assemble(key, parts)


def _single_files(pattern: str) -> list[str]:
    return (
        [pattern] if os.path.isfile(pattern) else sorted(filter(os.path.isfile, glob.glob(pattern)))
    )


def checkpoint_exists(prefix: Any) -> bool:
    """Whether there is a checkpoint in either format."""
    prefix = os.fsdecode(prefix)
    return os.path.exists(f"{prefix}.index") or bool(_single_files(prefix))


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Any]) -> list[float]:
    """When each checkpoint was written, in whole seconds since 1970. Missing ones are left out."""
    prefixes = map(os.fsdecode, checkpoint_prefixes)
    found = (_single_files(f"{prefix}.index") or _single_files(prefix) for prefix in prefixes)
    return [max(map(os.path.getmtime, paths)) // 1 for paths in found if paths]


def open_checkpoint(prefix: Any) -> CheckpointReader:
    """A reader for the checkpoint at `prefix`, in either format."""
    prefix = os.fsdecode(prefix)
    if os.path.exists(f"{prefix}.index"):
        return _BundleReader(prefix)
    stem = prefix.removesuffix(".index").removesuffix(".meta").partition(".data-0")[0]
    if stem != prefix and os.path.exists(f"{stem}.index"):
        raise errors.DataLossError.of(
            f"{prefix} is one file of a checkpoint. Pass its prefix, {stem}."
        )
    paths = _single_files(prefix)
    if not paths:
        raise errors.NotFoundError.of(
            f"There is no checkpoint at {prefix}: {prefix}.index does not exist."
        )
    return _TableReader(prefix, paths)
