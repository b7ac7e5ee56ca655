"""Hooks that write checkpoints and summaries."""

from __future__ import annotations

import os
from typing import Any

from headrace._engine.core import nest
from headrace._engine.formats import protos
from headrace.compat import v1
from headrace.compat.v1.train._hooks import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunValues,
    StepHook,
)  # fmt: skip

__all__ = ["CheckpointSaverHook", "CheckpointSaverListener", "StepCounterHook", "SummarySaverHook"]


def _writer(given: Any, folder: Any) -> Any:
    return v1.summary.FileWriterCache.get(folder) if given is None and folder else given


class CheckpointSaverListener:
    """Is told what a `CheckpointSaverHook` does. Subclasses override what they need."""

    def begin(self) -> None:
        """Called while ops can still be added to the graph."""

    def before_save(self, session: Any, global_step_value: int) -> None:
        """Called before each checkpoint."""

    def after_save(self, session: Any, global_step_value: int) -> bool | None:
        """Called after each checkpoint. A true result stops the training."""

    def end(self, session: Any, global_step_value: int) -> None:
        """Called after the last checkpoint."""


class CheckpointSaverHook(StepHook):
    """Saves at the start, every so many seconds or steps, and at the end."""

    def __init__(
        self, checkpoint_dir: Any, save_secs: float | None = None, save_steps: int | None = None,
        saver: Any = None, checkpoint_basename: str = "model.ckpt", scaffold: Any = None,
        listeners: Any = None, save_graph_def: bool = True,
    ) -> None:  # fmt: skip
        if saver is not None and scaffold is not None:
            raise ValueError("Give at most one of saver and scaffold.")
        self._folder, self._prefix = (
            checkpoint_dir,
            os.path.join(checkpoint_dir, checkpoint_basename),
        )
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._saver, self._scaffold = saver, scaffold
        self._listeners, self._save_graph_def = listeners or [], save_graph_def

    def begin(self) -> None:
        super().begin()
        self._writer = _writer(None, self._folder)
        for listener in self._listeners:
            listener.begin()

    def _find_saver(self, graph: Any) -> Any:
        if self._saver is not None or self._scaffold is not None:
            return self._saver or self._scaffold.saver
        savers = graph.get_collection(v1.GraphKeys.SAVERS)
        if len(savers) != 1:
            raise RuntimeError(f"Pass `saver`: the graph's collection has {len(savers)} of them.")
        return savers[0]

    def _save(self, session: Any, step: int) -> bool:
        """Returns whether a listener asks to stop."""
        v1.logging.info("Saving checkpoints for %d into %s.", step, self._prefix)
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        self._find_saver(session.graph).save(session, self._prefix, step)
        log = protos.SessionLog(status=protos.SessionLog.CHECKPOINT, checkpoint_path=self._prefix)
        self._writer.add_session_log(log, step)
        answers = [listener.after_save(session, step) for listener in self._listeners]
        return any(answers)

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._save_graph_def:
            graph_def = session.graph.as_graph_def(add_shapes=True)
            v1.train.write_graph(graph_def, self._folder, "graph.pbtxt")
        self._writer.add_graph(session.graph)
        self._save(session, self._step(session))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step(run_context.session)
        if self._timer.should_trigger_for_step(step) and self._save(run_context.session, step):
            run_context.request_stop()

    def end(self, session: Any) -> None:
        step = self._step(session)
        if step != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)


class StepCounterHook(StepHook):
    """Logs the number of steps a second, and writes it as a summary."""

    def __init__(
        self, every_n_steps: int | None = 100, every_n_secs: float | None = None,
        output_dir: Any = None, summary_writer: Any = None,
    ) -> None:  # fmt: skip
        self._timer = SecondOrStepTimer(every_n_secs, every_n_steps)
        self._folder, self._writer = output_dir, summary_writer

    def begin(self) -> None:
        super().begin()
        self._writer = _writer(self._writer, self._folder)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = self._step(run_context.session)
        if not self._timer.should_trigger_for_step(step):
            return
        seconds, steps = self._timer.update_last_triggered_step(step)
        if seconds:
            tag = f"{self._global_step.op.name}/sec"
            v1.logging.info("%s: %g", tag, steps / seconds)
            if self._writer is not None:
                value = {"tag": tag, "simple_value": steps / seconds}
                self._writer.add_summary(protos.Summary(value=[value]), step)


class SummarySaverHook(StepHook):
    """Adds summary ops to a run every so many seconds or steps, and writes their values."""

    def __init__(
        self, save_steps: int | None = None, save_secs: float | None = None,
        output_dir: Any = None, summary_writer: Any = None, scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:  # fmt: skip
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Give exactly one of scaffold and summary_op.")
        self._timer = SecondOrStepTimer(save_secs, save_steps)
        self._folder, self._writer = output_dir, summary_writer
        self._scaffold, self._summary_op = scaffold, summary_op

    def begin(self) -> None:
        super().begin()
        self._writer = _writer(self._writer, self._folder)

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._writer is not None:
            log = protos.SessionLog(status=protos.SessionLog.START)
            self._writer.add_session_log(log, self._step(session))

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        ops = self._summary_op if self._scaffold is None else self._scaffold.summary_op
        if ops is None or self._writer is None:
            return None
        self._step_of_run = self._step(run_context.session)
        due = self._timer.should_trigger_for_step(self._step_of_run)
        return SessionRunArgs(nest.flatten(ops)) if due else None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._timer.update_last_triggered_step(self._step_of_run)
            for summary in run_values.results:
                self._writer.add_summary(summary, self._step_of_run)

    def end(self, session: Any) -> None:
        if self._writer is not None:
            self._writer.flush()
