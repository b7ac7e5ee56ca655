"""Sessions that prepare their model, run hooks and end cleanly when the input does."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import headrace as tf
from headrace.compat import v1
from headrace.compat.v1.train._hooks import SessionRunArgs, SessionRunContext, SessionRunValues
from headrace.compat.v1.train._saving_hooks import (
    CheckpointSaverHook,
    StepCounterHook,
    SummarySaverHook,
)  # fmt: skip
from headrace.compat.v1.train._session_creation import ChiefSessionCreator, Scaffold
from headrace.compat.v1.train._threads import start_queue_runners

__all__ = ["MonitoredSession", "MonitoredTrainingSession", "SingularMonitoredSession"]

_END_OF_INPUT = (tf.errors.OutOfRangeError, StopIteration)
_DEFAULT: Any = object()


class MonitoredSession:
    """A Session with hooks. As a `with` block, it takes OutOfRangeError as the end of training."""

    class StepContext:
        """What the function passed to `run_step_fn` works with."""

        def __init__(self, session: Any, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session, self.run_with_hooks = session, run_with_hooks_fn

        def request_stop(self) -> None:
            """Leave the `with` block of the MonitoredSession."""
            raise StopIteration("step_fn has requested the iterations to stop.")

    def __init__(
        self, session_creator: Any = None, hooks: Iterable[Any] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:  # fmt: skip
        self._hooks, self._grace = list(hooks or ()), stop_grace_period_secs
        self._was_finalized = v1.get_default_graph().finalized
        for hook in self._hooks:
            hook.begin()
        self._session: Any = (session_creator or ChiefSessionCreator()).create_session()
        self._coord, self._stop_requested = tf.train.Coordinator([]), False
        start_queue_runners(self._session, self._coord)
        for hook in self._hooks:
            hook.after_create_session(self._session, self._coord)

    @property
    def graph(self) -> Any:
        """The Session's graph, or None once it is closed."""
        return self._session and self._session.graph

    def should_stop(self) -> bool:
        """Whether a hook or a thread asked to stop, or the Session is closed."""
        if self._session is not None:
            self._coord.raise_requested_exception()
        return self._session is None or self._stop_requested or self._coord.should_stop()

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """`Session.run`, together with what the hooks add."""
        if self.should_stop():
            raise RuntimeError("Run called even after should_stop requested.")
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._session)
        feeds, extras = dict(feed_dict or {}), {}
        for index, hook in enumerate(self._hooks):
            request = hook.before_run(context) or SessionRunArgs(None)
            if request.fetches is not None:
                extras[index] = request.fetches
            for key, value in (request.feed_dict or {}).items():
                if key in feeds:
                    raise RuntimeError(
                        f"{key} is fed twice: by a hook, and by another or the caller."
                    )
                feeds[key] = value
            options = options or request.options
        try:
            results, extras = self._session.run([fetches, extras], feeds, options, run_metadata)
        except tf.errors.OpError:
            self._coord.raise_requested_exception()  # A failed thread may have closed a queue.
            raise
        for index, hook in enumerate(self._hooks):
            hook.after_run(context, SessionRunValues(extras.get(index), options, run_metadata))
        self._stop_requested |= context.stop_requested
        return results

    def run_step_fn(self, step_fn: Callable[[Any], Any]) -> Any:
        """Call `step_fn(step_context)`, which may run ops with the hooks or without."""
        return step_fn(self.StepContext(self._session, self.run))

    def _tf_sess(self) -> Any:
        return self._session

    @property
    def _sess(self) -> Any:
        # Programs follow `_sess` attributes until they reach something that a Saver accepts.
        return self._session

    def _close(self, cleanly: bool) -> None:
        session = self._session
        if session is None:
            raise RuntimeError("Session is already closed.")
        with contextlib.ExitStack() as steps:
            if not self._was_finalized:
                steps.callback(session.graph._unsafe_unfinalize)
            steps.callback(setattr, self, "_session", None)
            steps.callback(session.close)
            steps.callback(self._coord.join, None, self._grace, True)
            steps.callback(self._coord.request_stop)
            for hook in self._hooks if cleanly else ():
                hook.end(session)

    def close(self) -> None:
        """End the hooks, stop the threads and close the Session."""
        self._close(cleanly=True)

    def __enter__(self) -> MonitoredSession:
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        cleanly = error is None or isinstance(error, _END_OF_INPUT)
        self._close(cleanly)
        return cleanly


class SingularMonitoredSession(MonitoredSession):
    """A MonitoredSession that is made from a scaffold, and gives access to its plain Session."""

    def __init__(
        self, hooks: Any = None, scaffold: Any = None, master: str = "", config: Any = None,
        checkpoint_dir: Any = None, stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:  # fmt: skip
        source = checkpoint_dir, checkpoint_filename_with_path
        creator = ChiefSessionCreator(scaffold, master, config, *source)
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Any:
        """The Session without hooks."""
        return self._session


def _interval(steps: Any, seconds: Any, default: dict[str, int]) -> dict[str, Any]:
    """The arguments that tell a hook how often to save. None at all means never."""
    if steps is _DEFAULT and seconds is _DEFAULT:
        return default
    given = {"save_steps": steps, "save_secs": seconds}
    return {key: n for key, n in given.items() if n is not _DEFAULT and n and n > 0}


def MonitoredTrainingSession(
    master: str = "", is_chief: bool = True, checkpoint_dir: Any = None, scaffold: Any = None,
    hooks: Any = None, chief_only_hooks: Any = None, save_checkpoint_secs: Any = _DEFAULT,
    save_summaries_steps: Any = _DEFAULT, save_summaries_secs: Any = _DEFAULT, config: Any = None,
    stop_grace_period_secs: float = 120, log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200, save_checkpoint_steps: Any = _DEFAULT, summary_dir: Any = None,
    save_graph_def: bool = True,
) -> MonitoredSession:  # fmt: skip
    """A MonitoredSession that resumes from `checkpoint_dir` and saves there.

    By default it writes a checkpoint every 600 seconds and summaries every 100 steps.
    """
    if not is_chief:
        raise NotImplementedError(
            "Sessions share no variables with other processes, so is_chief must be true."
        )
    scaffold, own = scaffold or Scaffold(), list(chief_only_hooks or ())
    if folder := summary_dir or checkpoint_dir:
        if log_step_count_steps and log_step_count_steps > 0:
            own.append(StepCounterHook(log_step_count_steps, output_dir=folder))
        if often := _interval(save_summaries_steps, save_summaries_secs, {"save_steps": 100}):
            own.append(SummarySaverHook(**often, output_dir=folder, scaffold=scaffold))
    often = _interval(save_checkpoint_steps, save_checkpoint_secs, {"save_secs": 600})
    if checkpoint_dir and often:
        options: Any = often | {"scaffold": scaffold, "save_graph_def": save_graph_def}
        own.append(CheckpointSaverHook(checkpoint_dir, **options))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*own, *(hooks or ())], stop_grace_period_secs)
