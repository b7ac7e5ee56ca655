"""`SessionRunHook`, and the hooks that watch or stop a training loop."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace.compat import v1
from headrace.compat.v1.train._global_step import get_global_step

__all__ = [
    "FeedFnHook", "FinalOpsHook", "GlobalStepWaiterHook", "LoggingTensorHook",
    "NanLossDuringTrainingError", "NanTensorHook", "SecondOrStepTimer", "SessionRunArgs",
    "SessionRunContext", "SessionRunHook", "SessionRunValues", "StopAtStepHook",
]  # fmt: skip


class SessionRunArgs(NamedTuple):
    """The arguments of a `run` call, or what a hook adds to them."""

    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    """The values of what a hook asked for."""

    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    """The `run` call that a hook takes part in."""

    def __init__(self, original_args: SessionRunArgs, session: Any) -> None:
        self.original_args, self.session = original_args, session
        self.stop_requested = False

    def request_stop(self) -> None:
        """Make `should_stop` true after this call."""
        self.stop_requested = True


class SessionRunHook:
    """Takes part in the life of a MonitoredSession. Subclasses override what they need."""

    def begin(self) -> None:
        """Called while ops can still be added to the graph."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Called when the variables have their values."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """Called before each run. It may return fetches and feeds to add."""
        return None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Called after each run that succeeds."""

    def end(self, session: Any) -> None:
        """Called before the Session closes, unless an error closes it."""


class SecondOrStepTimer:
    """Triggers at first, and then every so many seconds or steps."""

    def __init__(self, every_secs: float | None = None, every_steps: int | None = None) -> None:
        if (every_secs is None) == (every_steps is None):
            raise ValueError("Give the interval either in seconds or in steps.")
        self._seconds, self._steps = every_secs, every_steps
        self.reset()

    def reset(self) -> None:
        """Forget the last trigger."""
        self._step: int | None = None
        self._time = 0.0

    def should_trigger_for_step(self, step: int) -> bool:
        """Whether the interval has passed."""
        if self._step is None or self._step == step:
            return self._step is None
        if self._steps is not None:
            return step >= self._step + self._steps
        return time.time() >= self._time + (self._seconds or 0)

    def update_last_triggered_step(self, step: int) -> tuple[Any, Any]:
        """Note a trigger. Returns the seconds and steps since the last one, or two Nones."""
        now = time.time()
        passed = (None, None) if self._step is None else (now - self._time, step - self._step)
        self._step, self._time = step, now
        return passed

    def last_triggered_step(self) -> int | None:
        """The step of the last trigger."""
        return self._step


class StepHook(SessionRunHook):
    """A hook that follows the global step."""

    def begin(self) -> None:
        self._global_step = get_global_step()
        if self._global_step is None:
            raise RuntimeError(
                f"{type(self).__name__} needs a global step. Make one with "
                "tf.train.get_or_create_global_step()."
            )

    def _step(self, session: Any) -> int:
        # A run of its own, since a fetch beside the training op may see either value.
        return int(session.run(self._global_step))


class StopAtStepHook(StepHook):
    """Stops after `num_steps` more steps, or at `last_step`."""

    def __init__(self, num_steps: int | None = None, last_step: int | None = None) -> None:
        if (num_steps is None) == (last_step is None):
            raise ValueError("Give exactly one of num_steps and last_step.")
        self._num_steps: Any = num_steps
        self._last_step: Any = last_step

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._last_step is None:
            self._last_step = self._step(session) + self._num_steps

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._step(run_context.session) >= self._last_step:
            run_context.request_stop()


class GlobalStepWaiterHook(StepHook):
    """Holds back runs until another thread has brought the global step this far."""

    def __init__(self, wait_until_step: int) -> None:
        self._target, self._reached = wait_until_step, wait_until_step <= 0

    def before_run(self, run_context: SessionRunContext) -> None:
        while not self._reached and self._step(run_context.session) < self._target:
            time.sleep(0.5)
        self._reached = True


class LoggingTensorHook(SessionRunHook):
    """Logs tensors at level INFO. `tensors` lists them or their names, or maps labels to them."""

    def __init__(
        self, tensors: Any, every_n_iter: int | None = None, every_n_secs: float | None = None,
        at_end: bool = False, formatter: Callable[[Any], str] | None = None,
    ) -> None:  # fmt: skip
        if every_n_iter is not None and every_n_iter <= 0:
            raise ValueError(f"every_n_iter must be positive, got {every_n_iter}.")
        only_at_end = at_end and every_n_iter is None and every_n_secs is None
        self._timer = None if only_at_end else SecondOrStepTimer(every_n_secs, every_n_iter)
        self._tensors = tensors if isinstance(tensors, dict) else {x: x for x in tensors}
        self._at_end, self._formatter = at_end, formatter

    def begin(self) -> None:
        if self._timer:
            self._timer.reset()
        self._runs, find = 0, v1.get_default_graph().as_graph_element
        self._fetches = [
            find(f"{x}:0" if isinstance(x, str) and ":" not in x else x)
            for x in self._tensors.values()
        ]

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        due = self._timer and self._timer.should_trigger_for_step(self._runs)
        return SessionRunArgs(self._fetches) if due else None

    def _log(self, results: list[Any]) -> None:
        values = dict(zip(self._tensors, results, strict=True))
        seconds = self._timer and self._timer.update_last_triggered_step(self._runs)[0]
        with np.printoptions(suppress=True):
            if self._formatter:
                text = self._formatter(values)
            else:
                text = ", ".join(f"{label} = {value!s}" for label, value in values.items())
                text += "" if seconds is None else f" ({seconds:.3f} sec)"
        v1.logging.info("%s", text)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._log(run_values.results)
        self._runs += 1

    def end(self, session: Any) -> None:
        if self._at_end:
            self._log(session.run(self._fetches))


class NanLossDuringTrainingError(RuntimeError):
    """What `NanTensorHook` raises."""

    def __str__(self) -> str:
        return "NaN loss during training."


class NanTensorHook(SessionRunHook):
    """Raises, or only stops, when the loss is NaN."""

    def __init__(self, loss_tensor: Any, fail_on_nan_loss: bool = True) -> None:
        self._loss, self._fail = loss_tensor, fail_on_nan_loss

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(self._loss)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if np.isnan(run_values.results).any():
            if self._fail:
                raise NanLossDuringTrainingError
            v1.logging.warning("Stopping, because the loss is NaN.")
            run_context.request_stop()


class FeedFnHook(SessionRunHook):
    """Adds the feeds that `feed_fn()` returns to each run."""

    def __init__(self, feed_fn: Callable[[], Any]) -> None:
        self.feed_fn = feed_fn

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        return SessionRunArgs(None, self.feed_fn())


class FinalOpsHook(SessionRunHook):
    """Runs `final_ops` at the end, and keeps their values in `final_ops_values`."""

    def __init__(self, final_ops: Any, final_ops_feed_dict: Any = None) -> None:
        self._fetches, self._feeds = final_ops, final_ops_feed_dict
        self.final_ops_values = None

    def end(self, session: Any) -> None:
        if self._fetches is not None:
            self.final_ops_values = session.run(self._fetches, self._feeds)
