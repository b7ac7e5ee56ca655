"""`save`, `load` and `snapshot`. A saved dataset is a folder with a file for each shard."""

from __future__ import annotations

import contextlib
import glob
import os
import time
from typing import Any

from headrace._engine.core import errors, nest
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import as_op_error
from headrace._engine.core.state import executing_eagerly
from headrace._engine.core.tensor import TensorSpec
from headrace._engine.formats import protos, records
from headrace._engine.formats.saved_model.structures import read_structure, write_structure
from headrace._engine.ops._paths import local_path
from headrace.data import _structure
from headrace.data._dataset import int64_function
from headrace.data._ops import storing

_SPEC_FILE = "element_spec.pb"  # Written last, so it also says that the folder is complete.
_COUNT_FILE = "count.txt"


def _shards(folder: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), "*.elements*")))


def _plain(spec: Any) -> Any:
    return nest.map_structure(lambda leaf: leaf if _structure.flat_specs(leaf) else None, spec)


def _parts(element: Any) -> tuple[Any, ...]:
    return tuple(part for part in nest.flatten(element, True) if part is not None)


def _assembled(parts: Any, spec: Any) -> Any:
    """From a dataset of `_parts`, one of the elements."""

    def assemble(*tensors: Any) -> Any:
        remaining = iter(tensors)
        leaves = [None if s is None else next(remaining) for s in nest.flatten(spec, True)]
        return nest.pack_sequence_as(spec, leaves, expand_composites=True)

    return parts.map(assemble)


def save(dataset: Any, path: Any, compression: Any, shard_func: Any, checkpoint_args: Any) -> None:
    """Write all elements. They replace those of an earlier call once all are written."""
    if checkpoint_args is not None or not executing_eagerly():
        raise NotImplementedError("Dataset.save runs eagerly, and takes no checkpoint_args.")
    folder, spec = local_path(path), dataset.element_spec
    kind = "" if compression in (None, "", "NONE") else "GZIP"
    shard_of = int64_function(shard_func or (lambda *element: 0), spec, "shard_func")
    captured = [*map(value_of, shard_of.captured)]
    writers: dict[int, Any] = {}
    count = 0
    try:
        os.makedirs(folder, exist_ok=True)
        with contextlib.ExitStack() as files:
            for element in dataset:
                arrays = [*map(value_of, _structure.to_tensors(spec, element))]
                shard = int(shard_of.function.run(arrays + captured)[0])
                if shard not in writers:
                    writers[shard] = records.RecordWriter(f"{folder}/{shard:020}.tmp", kind)
                    files.callback(writers[shard].close)
                writers[shard].write(storing.encoded(tuple(map(value_of, _parts(element)))))
                count += 1
        for old in _shards(folder):
            os.remove(old)
        for writer in writers.values():
            os.replace(writer.path, writer.path[:-3] + "elements" + (kind and ".gz"))
        with open(os.path.join(folder, _COUNT_FILE), "wb") as file:
            file.write(b"%d\n" % count)
        with open(os.path.join(folder, _SPEC_FILE), "wb") as file:
            file.write(write_structure(protos.StructuredValue(), _plain(spec)).SerializeToString())
    except OSError as error:
        raise as_op_error(error) from None


def load(cls: Any, path: Any, spec: Any, reader_func: Any, wait: bool) -> Any:
    """The saved elements. Unless `reader_func` orders them, shards take turns."""
    folder = local_path(path)
    while not os.path.exists(spec_file := os.path.join(folder, _SPEC_FILE)):
        if not wait:
            raise errors.NotFoundError.of(
                f"{folder} holds no dataset saved by headrace. Those that TensorFlow saves have "
                "another format: move them as TFRecord files."
            )
        time.sleep(1)
    with open(spec_file, "rb") as file:
        saved = read_structure(protos.StructuredValue.FromString(file.read()))
    parts = tuple(s for s in nest.flatten(saved, True) if isinstance(s, TensorSpec))
    if spec is not None:
        _structure.common_spec(saved, spec, "The saved elements and `element_spec`")

    def shard(name: Any) -> Any:
        return _assembled(cls._made_by(raw._StoredDataset, parts, name), saved)

    names = _shards(folder)
    shards = cls.from_tensor_slices(names or [""]).take(len(names)).map(shard)
    if reader_func is not None:
        return reader_func(shards)
    elements = shards.interleave(lambda each: each, max(1, len(names)))
    with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, _COUNT_FILE)) as lines:
        elements = elements._then(raw.AssertCardinalityDataset, int(lines.read()))
    return elements


def snapshot(dataset: Any, path: Any, reader_func: Any) -> Any:
    """A cache in a file that is named after the dataset's fingerprint."""
    folder = local_path(path)
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise as_op_error(error) from None
    name = raw.StringJoin([os.path.join(folder, ""), raw.AsString(dataset.fingerprint())])
    spec = dataset.element_spec
    parts = dataset.map(lambda *element: _parts(element)).cache(name)
    kept = _assembled(parts, _plain(spec))
    kept.element_spec = spec
    return kept if reader_func is None else reader_func(type(dataset).from_tensors(kept))
