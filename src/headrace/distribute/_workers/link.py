"""This process's link to the other workers: it runs transfers in order, and notices failures."""

from __future__ import annotations

import atexit
import concurrent.futures
import functools
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from headrace._engine.backends.xla.devices import JAX_RELEASE, load_jax, wrong_jax
from headrace._engine.core import errors

_T = TypeVar("_T")
_TICK = 0.1
# A worker may exit once its part of a transfer is done. Ours then gets this long to finish.
_GRACE_SECONDS = 5
_ADVICE = "Restart all workers, and restore the last checkpoint."


class Task(NamedTuple):
    """A worker's name, such as `/job:chief/task:0`, and its address."""

    name: str
    host: str
    port: int


def _seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable) or str(default)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise ValueError(f"{variable} must be a positive number of seconds, got {text!r}.")
    return seconds


class Link:
    """Transfers run on a thread of their own, so that a wait can time out or be interrupted."""

    def __init__(self, tasks: Sequence[Task], index: int) -> None:
        if load_jax().__version_info__[:2] != JAX_RELEASE:  # The start uses JAX's private names.
            raise wrong_jax(load_jax(), "A cluster of several workers")
        from headrace.distribute._workers.gloo import connect

        self.tasks, self.index = tuple(tasks), index
        self._silence_limit = _seconds("HEADRACE_HEARTBEAT_TIMEOUT", 60)
        start_limit = _seconds("HEADRACE_CONNECT_TIMEOUT", 300)
        self._pid, self._beats = os.getpid(), 0
        self._failure: errors.OpError | None = None  # After one, transfers are out of step.
        self._loss = ""  # What the heartbeats have found.
        self._jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="headrace-transfers", daemon=True).start()
        addresses = [(task.host, task.port) for task in tasks]
        opening = self._submit(lambda: connect(addresses, index, channels=2))
        if not concurrent.futures.wait([opening], min(start_limit, threading.TIMEOUT_MAX)).done:
            raise errors.UnavailableError.of(
                f"The {len(tasks)} workers did not all reach {tasks[0].host}:{tasks[0].port} "
                f"within {start_limit:g} s. Start each task of the cluster, or raise "
                "HEADRACE_CONNECT_TIMEOUT."
            )
        self._channel, pulse = opening.result()
        self._closing = threading.Event()
        self._heart = threading.Thread(
            target=self._beat, args=(pulse,), name="headrace-heartbeats", daemon=True
        )
        self._heart.start()
        atexit.register(self._close)

    def _submit(self, job: Callable[[], _T]) -> concurrent.futures.Future[_T]:
        future: concurrent.futures.Future[_T] = concurrent.futures.Future()
        self._jobs.put((job, future))
        return future

    def _serve(self) -> None:
        while True:
            job, future = self._jobs.get()
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
            del job, future  # They hold arrays, which a variable may want to update in place.

    def _beat(self, pulse: Any) -> None:
        """All workers tell each other, over and over, whether they still take part."""
        while not self._loss and not self._closing.wait(min(1, self._silence_limit / 4)):
            try:
                failed = pulse.all_gather(np.array([self._failure is not None], np.uint8))
            except (RuntimeError, ValueError):
                self._loss = "A worker has ended, or its connection broke."
            else:
                self._beats += 1
                if failed.any():
                    self._loss = f"{self.tasks[failed.argmax()].name} has given up on a collective."

    def _close(self) -> None:
        # A thread that comes back from JAX while Python shuts down would abort the process.
        # The heart stops last: the worker that we wait for could be waiting for a beat.
        if os.getpid() == self._pid:
            concurrent.futures.wait([self._submit(lambda: None)], _GRACE_SECONDS)
        self._closing.set()
        self._heart.join(_GRACE_SECONDS)

    def _give_up(self, kind: type[errors.OpError], message: str) -> errors.OpError:
        self._failure = self._failure or kind.of(f"{message} {_ADVICE}")
        return type(self._failure).of(self._failure.message)

    def run(self, transfer: Callable[[Any], _T], timeout: float = 0) -> _T:
        """`transfer(channel)`, after all earlier ones. A `timeout` of 0 sets no limit."""
        if os.getpid() != self._pid:
            raise errors.FailedPreconditionError.of("A forked process cannot speak for a worker.")
        if self._failure or self._loss:
            raise self._give_up(errors.UnavailableError, self._loss)
        future = self._submit(functools.partial(transfer, self._channel))
        deadline = time.monotonic() + (timeout or math.inf)
        # Ticks are counted, and not the clock, so that our own suspension is not taken for theirs.
        beats, silence, since_loss = self._beats, 0.0, 0.0
        while not concurrent.futures.wait([future], _TICK).done:
            beats, silence = self._beats, silence + _TICK if beats == self._beats else 0
            since_loss += _TICK * bool(self._loss)
            if since_loss > _GRACE_SECONDS:
                raise self._give_up(errors.UnavailableError, self._loss)
            if silence > self._silence_limit and not self._loss:
                message = f"A worker has sent no heartbeat for {self._silence_limit:g} s."
                raise self._give_up(errors.UnavailableError, message)
            if time.monotonic() > deadline:
                message = f"The other workers did not join this collective within {timeout:g} s."
                raise self._give_up(errors.DeadlineExceededError, message)
        try:
            return future.result()
        except (RuntimeError, ValueError) as error:  # JAX raises either for what Gloo reports.
            message = f"A worker has ended, or its connection broke ({error})."
            raise self._give_up(errors.UnavailableError, message) from None


_link: Link | None = None


def join(tasks: Sequence[Task], index: int) -> Link:
    """The link to a cluster. A process joins only one, which all its strategies share."""
    global _link
    _link = _link or Link(tasks, index)
    if (_link.tasks, _link.index) != (tuple(tasks), index):
        raise RuntimeError(
            f"This process is already {_link.tasks[_link.index].name} in a cluster of "
            f"{len(_link.tasks)}, and cannot take another place."
        )
    return _link


def link_of_size(size: int) -> Link:
    """The link that a collective op over `size` workers uses."""
    if _link is None:
        raise errors.FailedPreconditionError.of(
            f"this process is not in a cluster, and the group has {size} members. Set TF_CONFIG, "
            "and create a MultiWorkerMirroredStrategy first."
        )
    if size != len(_link.tasks):
        raise ValueError(f"the group must be all {len(_link.tasks)} workers, but has size {size}.")
    return _link
