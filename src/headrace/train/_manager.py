"""`tf.train.CheckpointManager`."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from headrace._engine.formats.checkpoints import directory as folders
from headrace.train._checkpoint import Checkpoint, CheckpointOptions

__all__ = ["CheckpointManager"]


class CheckpointManager:
    """Saves numbered checkpoints in a folder, and deletes the old ones."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be a positive integer or None, got {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("`checkpoint_interval` needs a `step_counter`.")
        self.checkpoint = checkpoint
        self.directory = os.fsdecode(directory)
        self.checkpoint_interval = checkpoint_interval
        self.latest_checkpoint: str | None = None
        self._name, self._step_counter, self._init_fn = checkpoint_name, step_counter, init_fn
        self._last_step = last_checkpoint_step
        self._retention = folders.Retention(max_to_keep, keep_checkpoint_every_n_hours)
        listed = folders.get_checkpoint_state(self.directory)
        if listed is not None:
            self.latest_checkpoint = listed.model_checkpoint_path
            preserved = self._retention.last_preserved = min(
                listed.last_preserved_timestamp, time.time()
            )
            # Checkpoints without a time were not made by a manager, and are never deleted.
            pairs = zip(
                listed.all_model_checkpoint_paths,
                listed.all_model_checkpoint_timestamps,
                strict=False,
            )
            self._retention.kept = {prefix: saved for prefix, saved in pairs if saved > preserved}

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes of the checkpoints that will be deleted in time, the oldest first."""
        return list(self._retention.kept)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Write a checkpoint and return its prefix, or None if the interval has not passed."""
        if self.checkpoint_interval is not None:
            step, last = int(self._step_counter), self._last_step
            if last is not None and (
                step == last or (check_interval and step < last + self.checkpoint_interval)
            ):
                return None
        count = self.checkpoint._count_save()
        if getattr(checkpoint_number, "graph", None) is not None:
            checkpoint_number = checkpoint_number.eval()
        number = count if checkpoint_number is None else int(checkpoint_number)
        prefix = os.path.join(self.directory, f"{self._name}-{number}")
        self.checkpoint.write(prefix, options)
        retention = self._retention
        expired = retention.add(prefix)
        times = list(retention.kept.values())
        folders.update_checkpoint_state(
            self.directory,
            prefix,
            self.checkpoints,
            None,
            times,
            retention.last_preserved,
            relative=True,
        )
        self.latest_checkpoint = prefix
        if self.checkpoint_interval is not None:  # Only now, so that a failed save can be retried.
            self._last_step = step
        for old in expired:
            # The list is data: it may not have files elsewhere deleted.
            if os.path.dirname(os.path.abspath(old)) == os.path.dirname(os.path.abspath(prefix)):
                folders.remove_checkpoint(old)
        return prefix

    def restore_or_initialize(self) -> str | None:
        """Restore the latest checkpoint and return its prefix. If there is none, call `init_fn`."""
        if self.latest_checkpoint is not None:
            self.checkpoint.restore(self.latest_checkpoint)
            if self.checkpoint_interval is not None:
                self._last_step = int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint

    def sync(self) -> None:
        """Wait for pending writes. There are none, since `save` returns when it is done."""
