"""Elements in a file: each is a record of its arrays as TensorProtos, each after its length."""

from __future__ import annotations

import contextlib
import os
import uuid

from headrace._engine.core import dtypes, errors
from headrace._engine.core.origin import Origin, as_op_error
from headrace._engine.formats import protos, records
from headrace._engine.formats.tensor_protos import make_ndarray, make_tensor_proto
from headrace._engine.ops.files import permitted_path
from headrace.data._ops.source import TYPED, Element, Items, Source, Stage, dataset_op


def encoded(element: Element) -> bytes:
    """The record of an element."""
    parts = []
    for array in element:
        if array.dtype == object and not all(isinstance(each, bytes) for each in array.flat):
            raise errors.UnimplementedError.of(
                "Sparse, ragged and nested elements cannot be cached in a file. Cache them in "
                "memory, or use Dataset.save."
            )
        dtype = dtypes.string if array.dtype == object else dtypes.as_dtype(array.dtype)
        data = make_tensor_proto(array, dtype).SerializeToString()
        parts += [len(data).to_bytes(8, "little"), data]
    return b"".join(parts)


def _decoded(record: bytes) -> Element:
    arrays, start = [], 0
    while start < len(record):
        end = start + 8 + int.from_bytes(record[start : start + 8], "little")
        arrays.append(make_ndarray(protos.TensorProto.FromString(record[start + 8 : end])))
        start = end
    return tuple(arrays)


def read_elements(path: str, compression: str = "") -> Items:
    """The elements in a file."""
    try:
        yield from map(_decoded, records.read_records(path, compression))
    except errors.OpError as error:
        yield error


@dataset_op("_StoredDataset", "filename: string", **TYPED)
class Stored(Source):
    """One shard of a saved dataset."""

    def __init__(self, filename: bytes, *, origin: Origin | None) -> None:
        self._path = permitted_path(filename, origin)

    def elements(self) -> Items:
        return read_elements(self._path, "GZIP" if self._path.endswith(".gz") else "")


def written(items: Items, path: str, compression: str = "") -> Items:
    """The same items. The file appears once they have all passed."""
    unfinished = f"{path}.{uuid.uuid4().hex}.tmp"
    try:
        with contextlib.closing(records.RecordWriter(unfinished, compression)) as writer:
            for item in items:
                if type(item) is tuple:
                    writer.write(encoded(item))
                yield item
        os.replace(unfinished, path)
    except (errors.OpError, OSError) as error:
        yield as_op_error(error)
    finally:
        with contextlib.suppress(OSError):
            os.remove(unfinished)


class FileCache(Stage):
    """Reads a file if an earlier pass, of any process, has written it."""

    def __init__(self, source: Source, path: str) -> None:
        super().__init__(source)
        self._path = path

    def elements(self) -> Items:
        if os.path.exists(self._path):
            return read_elements(self._path)
        return written(self.source.elements(), self._path)

    def cardinality(self) -> int:
        return self.source.cardinality()
