"""Reading ahead and mapping on threads, which end when their stream is dropped.

Handing an item to another thread costs more than making a cheap one. So unless a program asked
for threads and could tell, a stream starts in its reader's thread and moves once it proves slow.
"""

from __future__ import annotations

import collections
import functools
import itertools
import os
import queue
import threading
import time
from collections.abc import Callable, Generator
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.locks import Forks
from headrace._engine.core.state import state
from headrace._engine.ops._seeds import turn
from headrace.data._ops.source import AUTOTUNE, Items

_SLOW_SECONDS = 300e-6
_SLOW_IN_A_ROW = 4  # More than the calls that compile a function.
_TIMED_ITEMS = 256
_AUTOMATIC_DEPTH = 2
_END = object()


class Debug:
    """Set by `enable_debug_mode`: everything runs in the reader's thread."""

    is_on = False


def core_count() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _until_slow(items: Items, step: Callable[[Any], Any] | None) -> Generator[Any, None, bool]:
    """Yield items, mapped by `step` if there is one. Return True to ask for threads."""
    slow, start = 0, time.perf_counter()
    for item in itertools.islice(items, _TIMED_ITEMS):
        if step is not None:
            start = time.perf_counter()
            item = step(item)
        slow = slow + 1 if time.perf_counter() - start > _SLOW_SECONDS else 0
        yield item
        if slow == _SLOW_IN_A_ROW:
            return True
        start = time.perf_counter()
    return False


def _start(work: Callable[..., None], *args: Any) -> None:
    store = state.store

    def run() -> None:
        state.store = store
        work(*args)

    threading.Thread(target=run, name="headrace-data", daemon=True).start()


def _produce(items: Items, permits: Any, results: Any, stopped: threading.Event) -> None:
    try:
        item = None
        while item is not _END and permits.get() and not stopped.is_set():
            item = next(items, _END)
            results.put((item, None))
    except BaseException as error:
        results.put((None, error))


def _received(results: Any, forks: int) -> Any:
    if forks != Forks.count:
        raise errors.FailedPreconditionError.of(
            "This iterator's threads stayed in the process that forked this one. "
            "Make a new iterator here."
        )
    item, error = results.get()
    if error is not None:
        raise error
    return item


def read_ahead(items: Items, depth: int, at_once: bool) -> Items:
    """The same items, of which a thread keeps up to `depth` ready."""
    if Debug.is_on or not depth or not (at_once or (yield from _until_slow(items, None))):
        yield from items
        return
    permits: Any = queue.SimpleQueue()
    results: Any = queue.SimpleQueue()
    stopped, forks = threading.Event(), Forks.count
    owed = _AUTOMATIC_DEPTH if depth == AUTOTUNE else depth
    _start(_produce, items, permits, results, stopped)
    try:
        for _ in range(min(owed, 1 << 16)):
            permits.put(True)
        while (item := _received(results, forks)) is not _END:
            permits.put(True)
            yield item
    finally:
        stopped.set()
        permits.put(False)


class _Order:
    """Lets a call wait for all earlier ones, so that seeded draws come as in a plain map."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._first_open = 0
        self._finished: set[int] = set()

    def wait(self, index: int) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._first_open == index)

    def finish(self, index: int) -> None:
        with self._changed:
            self._finished.add(index)
            while self._first_open in self._finished:
                self._finished.remove(self._first_open)
                self._first_open += 1
            self._changed.notify_all()


def _serve(step: Callable[[Any], Any], tasks: Any, stopped: threading.Event, order: _Order) -> None:
    while task := tasks.get():
        index, item, result = task
        turn.wait = functools.partial(order.wait, index)
        try:
            if not stopped.is_set():
                result.put((step(item), None))
        except BaseException as error:
            result.put((None, error))
        order.finish(index)


def map_in_order(step: Callable[[Any], Any], items: Items, width: int, at_once: bool) -> Items:
    """`map(step, items)`, with up to `width` calls running at a time."""
    width = core_count() if width == AUTOTUNE else width
    if Debug.is_on or width == 1 or not (at_once or (yield from _until_slow(items, step))):
        yield from map(step, items)
        return
    tasks: Any = queue.SimpleQueue()
    stopped, order, forks = threading.Event(), _Order(), Forks.count
    waiting: collections.deque[Any] = collections.deque()
    workers = 0
    try:
        for index, item in enumerate(items):
            if workers < width:
                workers += 1
                _start(_serve, step, tasks, stopped, order)
            waiting.append(queue.SimpleQueue())
            tasks.put((index, item, waiting[-1]))
            if len(waiting) > width:
                yield _received(waiting.popleft(), forks)
        while waiting:
            yield _received(waiting.popleft(), forks)
    finally:
        stopped.set()
        for _ in range(workers):
            tasks.put(None)
