"""The files of a SavedModel: finding, verifying and atomically replacing them.

A save writes everything into a hidden folder, and commits by renaming that to `_COMMITTED`. Only
then are the files put in their places. A loader that finds such a folder reads it instead, so at
any moment either the old model or the new one is whole.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.origin import as_op_error
from headrace._engine.formats import protos
from headrace._engine.formats.message_files import parse_message, write_atomically, write_message

BINARY, TEXT, FINGERPRINT = "saved_model.pb", "saved_model.pbtxt", "fingerprint.pb"
ASSETS, VARIABLES = "assets", "variables"
_STAGING, _COMMITTED = ".saving-", ".saved"
# The graph file starts with a field that no other reader knows, number 18002 of 64 fixed bits: the
# CRC-32 and the length of the rest. A tool that rewrites the file moves it to the end, out of use.
_CHECKSUM_TAG = b"\x91\xe5\x08"
_CHECKSUM = struct.Struct("<3sII")


def current_folder(export_dir: Any) -> str:
    """The folder to read a model from, which is a hidden one if a save was cut short."""
    folder = os.fsdecode(export_dir)
    committed = os.path.join(folder, _COMMITTED)
    return committed if os.path.isdir(committed) else folder


def contains_saved_model(export_dir: Any) -> bool:
    """Whether a folder has the graph file of a SavedModel."""
    folder = current_folder(export_dir)
    return any(os.path.isfile(os.path.join(folder, name)) for name in (BINARY, TEXT))


def variables_prefix(folder: str) -> str:
    """The prefix of a model's checkpoint."""
    return os.path.join(folder, VARIABLES, VARIABLES)


def asset_path(folder: str, filename: str) -> str:
    """The path of an asset. Its name comes from the file, and may not lead elsewhere."""
    assets = os.path.abspath(os.path.join(folder, ASSETS))
    path = os.path.normpath(os.path.join(assets, filename))
    if os.path.commonpath([assets, path]) != assets:
        raise errors.PermissionDeniedError.of(f"The asset {filename!r} is outside {assets}.")
    return path


def read_saved_model(folder: str) -> Any:
    """The SavedModel message of a folder."""
    paths = [os.path.join(folder, name) for name in (BINARY, TEXT)]
    path = next(filter(os.path.isfile, paths), None)
    if path is None:
        raise OSError(f"SavedModel file does not exist at: {folder}{os.sep}{{{TEXT}|{BINARY}}}")
    with open(path, "rb") as file:
        data = file.read()
    if data.startswith(_CHECKSUM_TAG) and data[: _CHECKSUM.size] != _header(data, _CHECKSUM.size):
        raise errors.DataLossError.of(f"{path} is cut short or damaged: its checksum is wrong.")
    saved_model = parse_message(protos.SavedModel, data, path)
    if not saved_model.meta_graphs:
        raise errors.DataLossError.of(f"{path} is cut short or damaged: it holds no graph.")
    return saved_model


@contextlib.contextmanager
def blaming(folder: object) -> Iterator[None]:
    """Report the failure to follow a reference, from one part of a model to another, as damage."""
    from google.protobuf.message import DecodeError

    try:
        yield
    except (LookupError, AttributeError, TypeError, DecodeError) as error:
        raise errors.DataLossError.of(
            f"The SavedModel in {folder} is damaged: its parts do not fit together "
            f"({type(error).__name__}: {error})."
        ) from error


def _header(data: bytes, start: int = 0) -> bytes:
    rest = memoryview(data)[start:]
    return _CHECKSUM.pack(_CHECKSUM_TAG, zlib.crc32(rest), len(rest))


def meta_graph_with(saved_model: Any, tags: Iterable[str] | str | None, folder: str) -> Any:
    """The meta graph that has exactly these tags. None stands for the only one."""
    offered = [list(each.meta_info_def.tags) for each in saved_model.meta_graphs]
    if tags is None:
        if len(offered) == 1:
            return saved_model.meta_graphs[0]
        raise ValueError(f"{folder} has several graphs. Choose one by its `tags`: {offered}.")
    wanted = {tags} if isinstance(tags, str) else set(tags)
    for meta_graph, own in zip(saved_model.meta_graphs, offered, strict=True):
        if set(own) == wanted:
            return meta_graph
    raise RuntimeError(f"{folder} has no graph with the tags {sorted(wanted)}, only {offered}.")


def write_saved_model(saved_model: Any, folder: str, as_text: bool = False) -> str:
    """Write the graph file and a fingerprint, once the variables are there. Returns the path."""
    data = saved_model.SerializeToString(deterministic=True)
    path = os.path.join(folder, TEXT if as_text else BINARY)
    if as_text:
        write_message(saved_model, path, as_text=True)
        return path
    write_atomically(path, _header(data) + data)
    first, index = saved_model.meta_graphs[0], b""
    with (
        contextlib.suppress(FileNotFoundError),
        open(variables_prefix(folder) + ".index", "rb") as file,
    ):
        index = file.read()
    signatures = protos.MetaGraphDef(signature_def=first.signature_def)
    fingerprint = protos.FingerprintDef(
        saved_model_checksum=_hash(data),
        graph_def_program_hash=_hash(first.graph_def),
        signature_def_hash=_hash(signatures),
        saved_object_graph_hash=_hash(first.object_graph_def),
        checkpoint_hash=_hash(index),
        version={"producer": 1},
    )
    write_message(fingerprint, os.path.join(folder, FINGERPRINT))
    return path


def _hash(value: Any) -> int:
    data = value if isinstance(value, bytes) else value.SerializeToString(deterministic=True)
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")


def copy_asset(source: str, folder: str) -> str:
    """Copy a file or folder into a model's assets, under a free name, and return that name."""
    assets, base = os.path.join(folder, ASSETS), os.path.basename(os.path.normpath(source))
    os.makedirs(assets, exist_ok=True)
    name, count = base, 0
    while os.path.exists(os.path.join(assets, name)):
        count += 1
        name = f"{base}_{count}"
    try:
        copy: Any = shutil.copytree if os.path.isdir(source) else shutil.copyfile
        copy(source, os.path.join(assets, name))
    except OSError as error:
        raise as_op_error(error) from None
    return name


def _flush(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _publish(folder: str) -> None:
    """Put the files of a committed save in their places. Doing it twice does no harm."""
    committed = os.path.join(folder, _COMMITTED)
    if not os.path.isdir(committed):
        return
    temporary = os.path.join(folder, _STAGING + "file")
    for parent, _, names in os.walk(committed, topdown=False):  # So the graph file comes last.
        target = os.path.join(folder, os.path.relpath(parent, committed))
        os.makedirs(target, exist_ok=True)
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                os.remove(temporary)
            try:
                os.link(os.path.join(parent, name), temporary)
            except OSError:  # Not every file system has links.
                shutil.copyfile(os.path.join(parent, name), temporary)
                _flush(temporary)
            os.replace(temporary, os.path.join(target, name))
        _flush(target)
    variables = os.path.join(folder, VARIABLES)
    shards = os.listdir(variables) if os.path.isdir(variables) else []
    stale = [os.path.join(VARIABLES, name) for name in shards if name.startswith("variables.")]
    for name in [BINARY, TEXT, FINGERPRINT, *stale]:
        if not os.path.exists(os.path.join(committed, name)):
            with contextlib.suppress(FileNotFoundError):
                os.remove(os.path.join(folder, name))
    os.rename(committed, os.path.join(folder, _STAGING + os.urandom(8).hex()))
    _flush(folder)


def _remove_leftovers(folder: str) -> None:
    for entry in os.scandir(folder):
        if entry.name.startswith(_STAGING):
            (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.remove)(entry.path)


@contextlib.contextmanager
def replacing(export_dir: Any) -> Iterator[str]:
    """A folder to write a model into. If the block succeeds, that model replaces the old one."""
    folder = os.fsdecode(export_dir)
    staging = os.path.join(folder, _STAGING + os.urandom(8).hex())
    try:
        os.makedirs(folder, exist_ok=True)
        _remove_leftovers(folder)
        os.makedirs(os.path.join(staging, VARIABLES))
        os.makedirs(os.path.join(staging, ASSETS))
        yield staging
        for parent, _, names in os.walk(staging):
            for path in [*(os.path.join(parent, name) for name in names), parent]:
                _flush(path)
        _publish(folder)  # What an earlier save left undone.
        os.rename(staging, os.path.join(folder, _COMMITTED))
        _flush(folder)
        _publish(folder)
    except OSError as error:
        raise as_op_error(error) from None
    finally:
        with contextlib.suppress(OSError):
            _remove_leftovers(folder)
