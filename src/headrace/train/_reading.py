"""Looking into checkpoints without the objects that were saved."""

from __future__ import annotations

import os
from typing import Any

from headrace._engine.formats.checkpoints.directory import (
    checkpoints_iterator,
    get_checkpoint_state,
    latest_checkpoint,
)
from headrace._engine.formats.checkpoints.reader import CheckpointReader, open_checkpoint

__all__ = [
    "checkpoints_iterator", "get_checkpoint_state", "latest_checkpoint", "list_variables",
    "load_checkpoint", "load_variable",
]  # fmt: skip


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """A reader for a checkpoint's prefix, or for the latest checkpoint of a folder."""
    path = os.fsdecode(ckpt_dir_or_file)
    prefix = latest_checkpoint(path) if os.path.isdir(path) else path
    if prefix is None:
        raise ValueError(f"Couldn't find a 'checkpoint' file or checkpoints in the folder {path}.")
    return open_checkpoint(prefix)


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """One value of a checkpoint."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """The key and shape of each value of a checkpoint."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())
