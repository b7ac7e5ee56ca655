"""`Dataset.save` and `Dataset.load`: a folder with the elements' type and a file per shard."""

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


def _shards(folder: str) -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(folder), "*.elements*")))


def save(dataset: Any, path: Any, compression: Any, shard_func: Any, checkpoint_args: Any) -> None:
    """Write all elements. They replace those of an earlier call once all are written."""
    if checkpoint_args is not None or not executing_eagerly():
        raise NotImplementedError("Dataset.save runs eagerly, and takes no checkpoint_args.")
    folder, spec = local_path(path), dataset.element_spec
    kind = "" if compression in (None, "", "NONE") else "GZIP"
    shard_of = int64_function(shard_func or (lambda *element: 0), spec, "shard_func")
    captured = [*map(value_of, shard_of.captured)]
    writers: dict[int, Any] = {}
    try:
        os.makedirs(folder, exist_ok=True)
        with contextlib.ExitStack() as files:
            for element in dataset:
                arrays = [*map(value_of, _structure.to_tensors(spec, element))]
                shard = int(shard_of.function.run(arrays + captured)[0])
                if shard not in writers:
                    writers[shard] = records.RecordWriter(f"{folder}/{shard:020}.tmp", kind)
                    files.callback(writers[shard].close)
                parts = [part for part in nest.flatten(element, True) if part is not None]
                writers[shard].write(storing.encoded(tuple(map(value_of, parts))))
        for old in _shards(folder):
            os.remove(old)
        for writer in writers.values():
            os.replace(writer.path, writer.path[:-3] + "elements" + (kind and ".gz"))
        plain = nest.map_structure(lambda s: s if _structure.flat_specs(s) else None, spec)
        with open(os.path.join(folder, _SPEC_FILE), "wb") as file:
            file.write(write_structure(protos.StructuredValue(), plain).SerializeToString())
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

    def read(arguments: Any) -> Any:
        name = os.fsdecode(arguments[0].item())
        return storing.read_elements(name, "GZIP" if name.endswith(".gz") else "")

    def assemble(*tensors: Any) -> Any:
        remaining = iter(tensors)
        leaves = [None if s is None else next(remaining) for s in nest.flatten(saved, True)]
        return nest.pack_sequence_as(saved, leaves, expand_composites=True)

    def shard(name: Any) -> Any:
        return cls._made_by(raw._PythonDataset, parts, [name], _callback=read).map(assemble)

    names = _shards(folder)
    shards = cls.from_tensor_slices(names or [""]).take(len(names)).map(shard)
    if reader_func is not None:
        return reader_func(shards)
    return shards.interleave(lambda each: each, max(1, len(names)))
