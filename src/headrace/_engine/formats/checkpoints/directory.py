"""The `checkpoint` file, which lists the checkpoints of a folder, and their removal."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._engine.formats import protos
from headrace._engine.formats.checkpoints.bundle import files_of, sync_folder
from headrace._engine.formats.checkpoints.reader import checkpoint_exists
from headrace._engine.formats.message_files import read_message, write_message


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The folder's CheckpointState, with paths that include the folder, or None."""
    folder = os.fsdecode(checkpoint_dir)
    path = os.path.join(folder, latest_filename or "checkpoint")
    if not os.path.isfile(path):
        return None
    listed = read_message(protos.CheckpointState, path)
    if not listed.model_checkpoint_path:
        raise ValueError(f"{path} names no checkpoint.")
    listed.model_checkpoint_path = os.path.join(folder, listed.model_checkpoint_path)
    paths = listed.all_model_checkpoint_paths
    paths[:] = [os.path.join(folder, each) for each in paths]
    return listed


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the folder's latest checkpoint, or None."""
    listed = get_checkpoint_state(checkpoint_dir, latest_filename)
    exists = listed is not None and checkpoint_exists(listed.model_checkpoint_path)
    return listed.model_checkpoint_path if exists else None


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Sequence[str] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
    *,
    relative: bool = False,
) -> None:
    """Write the folder's list. Paths become relative to it if they are relative, or on request."""
    folder = os.fsdecode(save_dir) or "."
    path = os.path.join(folder, latest_filename or "checkpoint")
    if os.path.abspath(path) == os.path.abspath(model_checkpoint_path):
        raise RuntimeError(
            f"The checkpoint {model_checkpoint_path} has the name of the list of checkpoints."
        )

    def stored(prefix: str) -> str:
        return prefix if os.path.isabs(prefix) and not relative else os.path.relpath(prefix, folder)

    prefixes = list(all_model_checkpoint_paths or ())
    if prefixes[-1:] != [model_checkpoint_path]:
        prefixes.append(model_checkpoint_path)
    listed = protos.CheckpointState(
        model_checkpoint_path=stored(model_checkpoint_path),
        all_model_checkpoint_paths=map(stored, prefixes),
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )
    write_message(listed, path, as_text=True)
    sync_folder(path)


def remove_checkpoint(checkpoint_prefix: str, meta_graph_suffix: str = "meta") -> None:
    """Delete a checkpoint's files."""
    prefix = os.fsdecode(checkpoint_prefix)
    for path in [f"{prefix}.index", *files_of(prefix), f"{prefix}.{meta_graph_suffix}"]:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)


class Retention:
    """Which checkpoints stay: the latest few, and for good one in every so many hours."""

    def __init__(self, max_to_keep: int | None, every_n_hours: float | None) -> None:
        self.kept: dict[str, float] = {}  # The time of each prefix, the oldest first.
        self.last_preserved = time.time() - 1.0
        self._limit, self._seconds = max_to_keep, (every_n_hours or 0) * 3600

    def add(self, prefix: str) -> list[str]:
        """Note a new checkpoint. Returns those to delete once the folder's list is written."""
        self.kept.pop(prefix, None)
        self.kept[prefix] = time.time()
        expired = []
        while self._limit and len(self.kept) > self._limit:
            oldest = next(iter(self.kept))
            saved = self.kept.pop(oldest)
            if self._seconds and saved - self._seconds >= self.last_preserved:
                self.last_preserved = saved
            else:
                expired.append(oldest)
        return expired


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Yield each new checkpoint of a folder, until a timeout that `timeout_fn` agrees to."""
    last, since = None, time.monotonic()
    while True:
        latest = latest_checkpoint(checkpoint_dir)
        if latest is not None and latest != last:
            start, last = time.monotonic(), latest
            yield latest
            time.sleep(max(0.0, start + min_interval_secs - time.monotonic()))
        elif timeout is None or time.monotonic() < since + timeout:
            time.sleep(min(1.0, timeout or 1.0))
            continue
        elif timeout_fn is None or timeout_fn():
            return
        since = time.monotonic()
