"""`Supervisor`, the forerunner of MonitoredTrainingSession, which saves from threads."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import headrace as tf
from headrace.compat import v1
from headrace.compat.v1.train._session_creation import Scaffold, SessionManager
from headrace.compat.v1.train._threads import LooperThread

__all__ = ["Supervisor"]

_KEYS = v1.GraphKeys


def _or_default(given: Any, key: str, make: Any) -> Any:
    wants_default = isinstance(given, int) and given == Supervisor.USE_DEFAULT
    return Scaffold.get_or_default(key, key, make) if wants_default else given


class Supervisor:
    """Prepares a Session from `logdir`, and writes checkpoints and summaries there.

    For an op, the saver or the writer, `USE_DEFAULT` makes the usual one and None does without.
    """

    USE_DEFAULT = 0

    def __init__(
        self, graph: Any = None, ready_op: Any = 0, ready_for_local_init_op: Any = 0,
        is_chief: bool = True, init_op: Any = 0, init_feed_dict: Any = None,
        local_init_op: Any = 0, logdir: Any = None, summary_op: Any = 0, saver: Any = 0,
        global_step: Any = 0, save_summaries_secs: float = 120, save_model_secs: float = 600,
        recovery_wait_secs: float = 30, stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt", session_manager: Any = None,
        summary_writer: Any = 0, init_fn: Any = None, local_init_run_options: Any = None,
    ) -> None:  # fmt: skip
        if not is_chief:
            raise NotImplementedError(
                "Sessions share no variables with other processes, so is_chief must be true."
            )
        self._graph = graph = graph or v1.get_default_graph()
        with graph.as_default():
            self.ready_op = _or_default(ready_op, _KEYS.READY_OP, v1.report_uninitialized_variables)
            self.ready_for_local_init_op = _or_default(
                ready_for_local_init_op, _KEYS.READY_FOR_LOCAL_INIT_OP, lambda: None
            )
            self.init_op = _or_default(init_op, _KEYS.INIT_OP, v1.global_variables_initializer)
            local = _or_default(local_init_op, _KEYS.LOCAL_INIT_OP, Scaffold.default_local_init_op)
            self.saver = _or_default(
                saver, _KEYS.SAVERS, lambda: v1.train.Saver() if v1.global_variables() else None
            )
            self.summary_op = _or_default(summary_op, _KEYS.SUMMARY_OP, v1.summary.merge_all)
            self.global_step = _or_default(global_step, _KEYS.GLOBAL_STEP, v1.train.get_global_step)
        self.session_manager = session_manager or SessionManager(
            local,
            self.ready_op,
            self.ready_for_local_init_op,
            graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self.is_chief, self.coord = True, tf.train.Coordinator()
        self.init_feed_dict, self._init_fn = init_feed_dict, init_fn
        self.save_summaries_secs, self.save_model_secs = save_summaries_secs, save_model_secs
        self._logdir, self._grace = logdir, stop_grace_secs
        self.save_path = os.path.join(logdir, checkpoint_basename) if logdir else None
        if summary_writer == self.USE_DEFAULT:
            summary_writer = v1.summary.FileWriter(logdir) if logdir else None
        self.summary_writer = summary_writer
        self.request_stop, self.should_stop = self.coord.request_stop, self.coord.should_stop
        self.stop_on_exception = self.coord.stop_on_exception
        self.wait_for_stop = self.coord.wait_for_stop
        graph.finalize()

    def prepare_or_wait_for_session(
        self, master: str = "", config: Any = None, wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200, start_standard_services: bool = True,
    ) -> Any:  # fmt: skip
        """A Session that is ready to run, with the threads started."""
        self.coord.clear_stop()
        if self.summary_writer:
            self.summary_writer.reopen()
        session = self.session_manager.prepare_session(
            master,
            self.init_op,
            self.saver,
            self._logdir,
            wait_for_checkpoint=wait_for_checkpoint,
            max_wait_secs=max_wait_secs,
            config=config,
            init_feed_dict=self.init_feed_dict,
            init_fn=self._init_fn,
        )
        if self._logdir:
            graph_def = self._graph.as_graph_def(add_shapes=True)
            v1.train.write_graph(graph_def, self._logdir, "graph.pbtxt")
        if self.summary_writer:
            self.summary_writer.add_graph(self._graph)
        if start_standard_services:
            self.start_standard_services(session)
            self.start_queue_runners(session)
        return session

    def start_standard_services(self, sess: Any) -> list[LooperThread]:
        """Start the threads that write summaries and checkpoints."""
        threads = []
        if self.save_summaries_secs and self.summary_writer and self.summary_op is not None:
            threads.append(self.loop(self.save_summaries_secs, self._summarize, (sess,)))
        if self.save_model_secs and self.saver and self.save_path:
            arguments = sess, self.save_path, self.global_step
            threads.append(self.loop(self.save_model_secs, self.saver.save, arguments))
        return threads

    def _summarize(self, sess: Any) -> None:
        self.summary_computed(sess, sess.run(self.summary_op))

    def start_queue_runners(self, sess: Any, queue_runners: Any = None) -> list[Any]:
        """Start the threads of QueueRunners, by default of all in the graph."""
        if queue_runners is None:
            queue_runners = self._graph.get_collection(_KEYS.QUEUE_RUNNERS)
        return [t for qr in queue_runners for t in qr.create_threads(sess, self.coord, True, True)]

    def loop(
        self, timer_interval_secs: float, target: Any, args: Any = None, kwargs: Any = None
    ) -> LooperThread:
        """Start a thread that calls `target` at an interval until the Supervisor stops."""
        return LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def summary_computed(self, sess: Any, summary: Any, global_step: Any = None) -> None:
        """Write the value of a summary, by default at the current global step."""
        if not self.summary_writer:
            raise RuntimeError("Writing a summary needs a logdir or a summary_writer.")
        if global_step is None and self.global_step is not None:
            global_step = v1.train.global_step(sess, self.global_step)
        self.summary_writer.add_summary(summary, global_step)

    def stop(
        self, threads: Any = None, close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:  # fmt: skip
        """Stop the threads, and raise the exception that one of them met, if any."""
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._grace, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer:
                self.summary_writer.close()

    @contextlib.contextmanager
    def managed_session(
        self, master: str = "", config: Any = None, start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Any]:  # fmt: skip
        """A prepared Session for a `with` block, after which everything is stopped and closed."""
        session = self.prepare_or_wait_for_session(
            master, config, start_standard_services=start_standard_services
        )
        with contextlib.closing(session):
            try:
                yield session
            except Exception as error:
                self.request_stop(error)
            finally:
                self.stop(close_summary_writer=close_summary_writer)
