"""The ops that save and restore tensors."""

from __future__ import annotations

import contextlib
import os

import numpy as np

from headrace._engine.core.dtypes import DType
from headrace._engine.core.file_access import check_file_access
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.formats.checkpoints import bundle, slices
from headrace._engine.formats.checkpoints.directory import remove_checkpoint
from headrace._engine.formats.checkpoints.reader import CheckpointReader, open_checkpoint
from headrace._engine.ops._rules import scalar_shape


def _texts(array: np.ndarray) -> list[str]:
    return [text.decode("utf-8", "surrogateescape") for text in array.ravel().tolist()]


def _path(array: np.ndarray, origin: Origin | None, writing: bool) -> str:
    path = os.fsdecode(array.item())
    check_file_access(path, origin, writing)
    return path


def _save(
    path: str,
    names: np.ndarray,
    specs: list[str],
    tensors: list[np.ndarray],
    types: tuple[DType, ...],
) -> None:
    if not names.size == len(specs) == len(tensors):
        raise ValueError(
            f"got {names.size} names and {len(specs)} slices for {len(tensors)} tensors."
        )
    bundle.write_parts(path, zip(_texts(names), tensors, types, specs, strict=True))


save_v2 = define_op(
    "SaveV2",
    "prefix: string, tensor_names: string, shape_and_slices: string, tensors: *dtypes ->",
    Effect.WRITES,
)


@save_v2.kernel
def _save_v2_kernel(
    prefix: np.ndarray,
    names: np.ndarray,
    specs: np.ndarray,
    tensors: list[np.ndarray],
    *,
    dtypes: tuple[DType, ...],
    origin: Origin | None,
) -> None:
    _save(_path(prefix, origin, True), names, _texts(specs), tensors, dtypes)


# The two older ops write a bundle too, which every restore op of TensorFlow since 0.12 finds.
save_slices = define_op(
    "SaveSlices",
    "filename: string, tensor_names: string, shapes_and_slices: string, data: *T ->",
    Effect.WRITES,
)
save_v1 = define_op("Save", "filename: string, tensor_names: string, data: *T ->", Effect.WRITES)


@save_slices.kernel
def _save_slices_kernel(
    filename: np.ndarray,
    names: np.ndarray,
    specs: np.ndarray,
    data: list[np.ndarray],
    *,
    T: tuple[DType, ...],
    origin: Origin | None,
) -> None:
    _save(_path(filename, origin, True), names, _texts(specs), data, T)


@save_v1.kernel
def _save_kernel(
    filename: np.ndarray,
    names: np.ndarray,
    data: list[np.ndarray],
    *,
    T: tuple[DType, ...],
    origin: Origin | None,
) -> None:
    _save(_path(filename, origin, True), names, [""] * len(data), data, T)


def _restored(reader: CheckpointReader, name: str, spec: str, dtype: DType) -> np.ndarray:
    value = reader.read(name)
    if reader.dtypes[name] is not dtype:
        raise ValueError(
            f"{name} in {reader.prefix} is {reader.dtypes[name].name}, not {dtype.name}."
        )
    if not spec:
        return value
    shape, extents = slices.parse_spec(spec)
    if shape != value.shape:
        raise ValueError(f"{name} in {reader.prefix} has shape {value.shape}, not {shape}.")
    return value[slices.as_index(extents, shape)].copy()


restore_v2 = define_op(
    "RestoreV2",
    "prefix: string, tensor_names: string, shape_and_slices: string -> tensors: *dtypes",
    Effect.READS,
).no_gradient()


@restore_v2.kernel
def _restore_v2_kernel(
    prefix: np.ndarray,
    names: np.ndarray,
    specs: np.ndarray,
    *,
    dtypes: tuple[DType, ...],
    origin: Origin | None,
) -> list[np.ndarray]:
    reader = open_checkpoint(_path(prefix, origin, False))
    return [
        _restored(reader, *row) for row in zip(_texts(names), _texts(specs), dtypes, strict=True)
    ]


restore_slice = define_op(
    "RestoreSlice",
    "file_pattern: string, tensor_name: string, shape_and_slice: string -> tensor: dt",
    Effect.READS,
    preferred_shard=-1,
).no_gradient()
restore_v1 = define_op(
    "Restore",
    "file_pattern: string, tensor_name: string -> tensor: dt",
    Effect.READS,
    preferred_shard=-1,
).no_gradient()


@restore_v1.kernel
@restore_slice.kernel
def _restore_kernel(
    pattern: np.ndarray,
    name: np.ndarray,
    spec: np.ndarray | None = None,
    *,
    dt: DType,
    origin: Origin | None,
) -> np.ndarray:
    reader = open_checkpoint(_path(pattern, origin, False))
    return _restored(reader, _texts(name)[0], "" if spec is None else _texts(spec)[0], dt)


merge = define_op(
    "MergeV2Checkpoints",
    "checkpoint_prefixes: string, destination_prefix: string ->",
    Effect.WRITES,
    delete_old_dirs=True,
    allow_missing_files=False,
)


@merge.kernel
def _merge_kernel(
    prefixes: np.ndarray,
    destination: np.ndarray,
    *,
    delete_old_dirs: bool,
    allow_missing_files: bool,
    origin: Origin | None,
) -> None:
    target = _path(destination, origin, True)
    sources = [_path(np.array(prefix, object), origin, True) for prefix in prefixes.ravel()]
    sources = [
        each for each in sources if not allow_missing_files or os.path.exists(f"{each}.index")
    ]
    bundle.write_parts(
        target, (part for source in sources for part in open_checkpoint(source).parts())
    )
    for source in set(sources) - {target}:
        remove_checkpoint(source)
    for folder in {os.path.dirname(source) for source in sources} if delete_old_dirs else ():
        with contextlib.suppress(OSError):  # It stays if anything else is in it.
            os.rmdir(folder)


sharded_filename = define_op(
    "ShardedFilename", "basename: string, shard: int32, num_shards: int32 -> filename: string"
).no_gradient()
sharded_filename.shape(scalar_shape)
sharded_filename.kernel(
    lambda base, shard, count: b"%s-%05d-of-%05d" % (base.item(), shard.item(), count.item())
)

sharded_filespec = define_op(
    "ShardedFilespec", "basename: string, num_shards: int32 -> filename: string"
).no_gradient()
sharded_filespec.shape(scalar_shape)
sharded_filespec.kernel(lambda base, count: b"%s-?????-of-%05d" % (base.item(), count.item()))
