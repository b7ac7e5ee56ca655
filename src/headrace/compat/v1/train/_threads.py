"""Threads that work beside the training loop."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import headrace as tf
from headrace._engine.core import errors
from headrace._engine.formats import protos
from headrace.compat import v1

__all__ = ["LooperThread", "QueueRunner", "add_queue_runner", "start_queue_runners"]


class LooperThread(threading.Thread):
    """Calls `target`, or `run_loop`, at an interval until the coordinator stops."""

    def __init__(
        self, coord: Any, timer_interval_secs: float | None, target: Any = None, args: Any = None,
        kwargs: Any = None,
    ) -> None:  # fmt: skip
        if target is None and (args or kwargs):
            raise ValueError("`args` and `kwargs` need a `target`.")
        super().__init__(daemon=True)
        self._coord, self._interval = coord, timer_interval_secs or 0
        self._work = lambda: target and target(*args or (), **kwargs or {})
        coord.register_thread(self)

    @staticmethod
    def loop(
        coord: Any, timer_interval_secs: float | None, target: Callable[..., Any],
        args: Any = None, kwargs: Any = None,
    ) -> LooperThread:  # fmt: skip
        """Make such a thread and start it."""
        thread = LooperThread(coord, timer_interval_secs, target, args, kwargs)
        thread.start()
        return thread

    def run(self) -> None:
        with self._coord.stop_on_exception():
            self.start_loop()
            due = time.monotonic()
            while not self._coord.wait_for_stop(due - time.monotonic()):
                due += self._interval
                self.run_loop()
            self.stop_loop()

    def start_loop(self) -> None:
        """Called once, at the start."""

    def run_loop(self) -> None:
        """Called at each interval."""
        self._work()

    def stop_loop(self) -> None:
        """Called once, at the end."""


class QueueRunner:
    """Repeats each enqueue op on a thread, and closes the queue when all have ended."""

    def __init__(
        self, queue: Any = None, enqueue_ops: Sequence[Any] | None = None, close_op: Any = None,
        cancel_op: Any = None, queue_closed_exception_types: Any = None,
    ) -> None:  # fmt: skip
        if queue is None or not enqueue_ops:
            raise ValueError("A QueueRunner needs a queue and enqueue ops.")
        self.queue, self.enqueue_ops = queue, list(enqueue_ops)
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(True) if cancel_op is None else cancel_op
        self.queue_closed_exception_types = tuple(
            queue_closed_exception_types or [tf.errors.OutOfRangeError]
        )
        self.exceptions_raised: list[Exception] = []
        self._lock = threading.Lock()
        self._running: dict[int, int] = {}

    @property
    def name(self) -> str:
        """That of the queue."""
        return self.queue.name

    def to_proto(self, export_scope: str | None = None) -> Any:
        """The names of the ops, as a QueueRunnerDef. None if they lie outside `export_scope`."""
        prefix = f"{export_scope}/" if export_scope else ""
        queue = getattr(self.queue, "queue_ref", self.queue)
        ops = queue, self.close_op, self.cancel_op, *self.enqueue_ops
        if not all(op.name.startswith(prefix) for op in ops):
            return None
        queue, close, cancel, *enqueues = (op.name.removeprefix(prefix) for op in ops)
        codes = map(errors.error_code_from_exception_type, self.queue_closed_exception_types)
        return protos.QueueRunnerDef(
            queue_name=queue.partition(":")[0],
            enqueue_op_name=enqueues,
            close_op_name=close,
            cancel_op_name=cancel,
            queue_closed_exception_types=codes,
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> QueueRunner:
        """A QueueRunner for ops that the default graph already has."""
        given, prefix = queue_runner_def, f"{import_scope}/" if import_scope else ""
        names = given.queue_name, given.close_op_name, given.cancel_op_name, *given.enqueue_op_name
        find = v1.get_default_graph().as_graph_element
        queue, close, cancel, *enqueues = (find(prefix + name) for name in names)
        types = map(errors.exception_type_from_error_code, given.queue_closed_exception_types)
        return QueueRunner(queue, enqueues, close, cancel, list(types))

    def _fill(self, sess: Any, enqueue: Any, coord: Any) -> None:
        try:
            while coord is None or not coord.should_stop():
                sess.run(enqueue)
        except self.queue_closed_exception_types:
            pass
        except Exception as error:
            if coord is not None:
                coord.request_stop(error)
            elif not getattr(sess, "_closed", False):
                self.exceptions_raised.append(error)
                raise
        finally:
            with self._lock:
                self._running[id(sess)] -= 1
                last = not self._running[id(sess)]
            if last:
                with contextlib.suppress(RuntimeError):  # The Session may be closed by now.
                    sess.run(self.close_op)

    def _cancel_at_stop(self, sess: Any, coord: Any) -> None:
        coord.wait_for_stop()
        with contextlib.suppress(RuntimeError):
            sess.run(self.cancel_op)

    def create_threads(
        self, sess: Any, coord: Any = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """The threads for a Session. There are none if it already has some."""
        with self._lock:
            if self._running.get(id(sess)):
                return []
            self._running[id(sess)] = len(self.enqueue_ops)
        jobs: list[Any] = [(self._fill, (sess, op, coord)) for op in self.enqueue_ops]
        jobs += [(self._cancel_at_stop, (sess, coord))] * (coord is not None)
        threads = [threading.Thread(target=job, args=args, daemon=daemon) for job, args in jobs]
        for thread in threads:
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads


def add_queue_runner(qr: Any, collection: str = v1.GraphKeys.QUEUE_RUNNERS) -> None:
    """Have `start_queue_runners` start this QueueRunner."""
    v1.add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None, coord: Any = None, daemon: bool = True, start: bool = True,
    collection: str = v1.GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:  # fmt: skip
    """Make and return the threads of all the graph's QueueRunners."""
    sess = sess or v1.get_default_session()
    if sess is None:
        raise ValueError("There is no default Session, so start_queue_runners needs `sess`.")
    if not isinstance(sess, v1.Session):
        return []  # A MonitoredSession has started them.
    runners = sess.graph.get_collection(collection)
    return [thread for qr in runners for thread in qr.create_threads(sess, coord, daemon, start)]
