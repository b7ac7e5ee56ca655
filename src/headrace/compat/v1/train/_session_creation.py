"""Making a Session whose variables are restored from a checkpoint, or else initialized."""

from __future__ import annotations

import abc
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import headrace as tf
from headrace.compat import v1

__all__ = ["ChiefSessionCreator", "Scaffold", "SessionCreator", "SessionManager"]

_KEYS = v1.GraphKeys


def _default_saver() -> Any:
    return v1.train.Saver(allow_empty=True)


class Scaffold:
    """The ops that prepare and save a model. `finalize` makes those that were not given."""

    def __init__(
        self, init_op: Any = None, init_feed_dict: Any = None, init_fn: Any = None,
        ready_op: Any = None, ready_for_local_init_op: Any = None, local_init_op: Any = None,
        summary_op: Any = None, saver: Any = None, copy_from_scaffold: Scaffold | None = None,
        local_init_feed_dict: Any = None,
    ) -> None:  # fmt: skip
        self.init_op, self.init_feed_dict, self._user_init_fn = init_op, init_feed_dict, init_fn
        self.ready_op, self.ready_for_local_init_op = ready_op, ready_for_local_init_op
        self.local_init_op, self.local_init_feed_dict = local_init_op, local_init_feed_dict
        self.summary_op, self.saver = summary_op, saver
        if copy_from_scaffold is not None:
            unset = [key for key, value in vars(self).items() if value is None]
            vars(self).update({key: getattr(copy_from_scaffold, key) for key in unset})

    @property
    def init_fn(self) -> Callable[[Any], Any] | None:
        """The given `init_fn`, as a function of the Session alone."""
        return self._user_init_fn and (lambda session: self._user_init_fn(self, session))

    @staticmethod
    def get_or_default(arg_name: str, collection_key: Any, default_constructor: Any) -> Any:
        """The one item of a collection, which is made if there is none."""
        found = v1.get_collection(collection_key)
        if len(found) > 1:
            raise RuntimeError(
                f"The collection {collection_key!r} has several items. Pass one as `{arg_name}`."
            )
        item = found[0] if found else default_constructor()
        if not found and item is not None:
            v1.add_to_collection(collection_key, item)
        return item

    @staticmethod
    def default_local_init_op() -> Any:
        """A node that initializes local variables and tables."""
        return tf.group(v1.local_variables_initializer(), v1.tables_initializer())

    def finalize(self) -> Scaffold:
        """Make the missing ops, and forbid further changes to the graph."""
        report = v1.report_uninitialized_variables
        for field, key, make in (
            ("init_op", _KEYS.INIT_OP, v1.global_variables_initializer),
            ("ready_op", _KEYS.READY_OP, report),
            (
                "ready_for_local_init_op",
                _KEYS.READY_FOR_LOCAL_INIT_OP,
                lambda: report(v1.global_variables()),
            ),
            ("local_init_op", _KEYS.LOCAL_INIT_OP, self.default_local_init_op),
            ("summary_op", _KEYS.SUMMARY_OP, v1.summary.merge_all),
            ("saver", _KEYS.SAVERS, _default_saver),
        ):
            if getattr(self, field) is None:
                setattr(self, field, self.get_or_default(field, key, make))
        self.saver.build()
        v1.get_default_graph().finalize()
        return self


def _not_ready(session: Any, report: Any) -> str | None:
    """Why a model is not ready, according to an op that lists uninitialized variables."""
    try:
        names = None if report is None else session.run(report)
    except tf.errors.FailedPreconditionError as error:
        return error.message
    if names is None or np.asarray(names).dtype.kind != "O" or not np.size(names):
        return None
    return "Variables not initialized: " + ", ".join(name.decode() for name in names)


class SessionManager:
    """Makes Sessions that are ready to run."""

    def __init__(
        self, local_init_op: Any = None, ready_op: Any = None, ready_for_local_init_op: Any = None,
        graph: Any = None, recovery_wait_secs: float = 30, local_init_run_options: Any = None,
        local_init_feed_dict: Any = None,
    ) -> None:  # fmt: skip
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("ready_for_local_init_op needs a local_init_op.")
        self._graph, self._wait = graph or v1.get_default_graph(), recovery_wait_secs
        self._ready_op, self._ready_for_local = ready_op, ready_for_local_init_op
        self._local_init = local_init_op, local_init_feed_dict, local_init_run_options

    def _restore(self, session: Any, saver: Any, folder: Any, prefix: Any, patience: float) -> bool:
        if folder and prefix:
            raise ValueError(
                "Give at most one of checkpoint_dir and checkpoint_filename_with_path."
            )
        if saver is None or not (folder or prefix):
            return False
        if prefix:
            saver.restore(session, prefix)
            return True
        deadline = time.monotonic() + patience
        while not (state := tf.train.get_checkpoint_state(folder)):
            if time.monotonic() >= deadline:
                return False
            time.sleep(self._wait)
        saver.restore(session, state.model_checkpoint_path)
        saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True

    def _finish(self, session: Any) -> str | None:
        """Initialize local state. Returns what is still missing, if anything."""
        fault = _not_ready(session, self._ready_for_local)
        if fault is None and self._local_init[0] is not None:
            session.run(*self._local_init)
        return fault or _not_ready(session, self._ready_op)

    def prepare_session(
        self, master: str, init_op: Any = None, saver: Any = None, checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None, wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200, config: Any = None, init_feed_dict: Any = None,
        init_fn: Any = None,
    ) -> Any:  # fmt: skip
        """A Session restored from a checkpoint, or without one by `init_op` and `init_fn`."""
        session = v1.Session(master, self._graph, config)
        source = checkpoint_dir, checkpoint_filename_with_path
        if not self._restore(session, saver, *source, max_wait_secs * wait_for_checkpoint):
            if init_op is None and not init_fn and self._local_init[0] is None:
                raise RuntimeError("There is no checkpoint, init_op, init_fn or local_init_op.")
            if init_op is not None:
                session.run(init_op, init_feed_dict)
            if init_fn:
                init_fn(session)
        if fault := self._finish(session):
            raise RuntimeError(f"Init operations did not make the model ready. {fault}")
        return session

    def recover_session(
        self, master: str, saver: Any = None, checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None, wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200, config: Any = None,
    ) -> tuple[Any, bool]:  # fmt: skip
        """A Session, and whether a checkpoint made it ready."""
        session = v1.Session(master, self._graph, config)
        source = checkpoint_dir, checkpoint_filename_with_path
        restored = self._restore(session, saver, *source, max_wait_secs * wait_for_checkpoint)
        return session, self._finish(session) is None and restored


class SessionCreator(abc.ABC):
    """Makes the Session of a MonitoredSession."""

    @abc.abstractmethod
    def create_session(self) -> Any:
        """A Session that is ready to run."""


class ChiefSessionCreator(SessionCreator):
    """Finalizes the scaffold, then restores the newest checkpoint or initializes the model."""

    def __init__(
        self, scaffold: Scaffold | None = None, master: str = "", config: Any = None,
        checkpoint_dir: Any = None, checkpoint_filename_with_path: Any = None,
    ) -> None:  # fmt: skip
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._source = checkpoint_dir, checkpoint_filename_with_path

    def create_session(self) -> Any:
        parts = self._scaffold
        parts.finalize()
        manager = SessionManager(
            parts.local_init_op,
            parts.ready_op,
            parts.ready_for_local_init_op,
            local_init_feed_dict=parts.local_init_feed_dict,
        )
        return manager.prepare_session(
            self._master,
            parts.init_op,
            parts.saver,
            *self._source,
            config=self._config,
            init_feed_dict=parts.init_feed_dict,
            init_fn=parts.init_fn,
        )
