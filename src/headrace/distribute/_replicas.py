"""Runs one function for several replicas, which take turns and meet at each `merge_call`."""

from __future__ import annotations

import collections
import functools
import re
import threading
from collections.abc import Callable
from typing import Any

from headrace._engine.core.state import current_scopes, override, state
from headrace._engine.core.variable import variable_creator_scope
from headrace.distribute._context import ReplicaContext, current
from headrace.distribute._values import on_device, regroup, select


class _AbandonedError(BaseException):
    """Unwinds a replica that waits for one that has failed."""


class _Replica(ReplicaContext):
    """A thread, so that it can stop in the middle of the function. Only one runs at a time."""

    def __init__(self, strategy: Any, index: int, work: Callable[[], Any]) -> None:
        super().__init__(strategy, index)
        self.result: Any = None
        self.error: BaseException | None = None
        self.request: Any = None  # The merge that it waits at.
        self.is_abandoned = False
        self._graph = state.graph
        self._turn, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        inherited = dict(vars(state)), dict(vars(current_scopes()))
        self.thread = threading.Thread(target=self._main, args=(work, *inherited), daemon=True)
        self.thread.start()

    def _main(
        self, work: Callable[[], Any], context: dict[str, Any], scopes: dict[str, Any]
    ) -> None:
        try:
            self._wait()
            vars(state).update(context)
            vars(current_scopes()).update(scopes)
            if self.index:
                current_scopes().name += f"replica_{self.index}/"
            self.result = run_as(self, work)
        except BaseException as error:
            self.error = error
        self._paused.release()

    def _wait(self) -> None:
        self._turn.acquire()
        if self.is_abandoned:
            raise _AbandonedError

    def take_turn(self) -> None:
        """Run until the next merge, or to the end."""
        self.request = None
        self._turn.release()
        self._paused.acquire()
        if self.error is not None:
            raise self.error

    def stop(self) -> None:
        self.is_abandoned = True
        self._turn.release()
        self.thread.join()

    def merge_call(self, merge_fn: Callable[..., Any], args: Any = (), kwargs: Any = None) -> Any:
        # Raised before pausing: the next replica would wait for the function that this one traces.
        if state.graph is not self._graph:
            raise RuntimeError(
                "Replicas cannot meet (merge_call, all_reduce, or an update of a mirrored "
                "variable) inside a branch, a loop or a nested tf.function. Move it out of there."
            )
        self.request = merge_fn, (tuple(args), kwargs or {})
        self._paused.release()
        self._wait()
        return self.result


def run_as(replica: ReplicaContext, work: Callable[[], Any]) -> Any:
    """Call `work` in a replica's context. Functions get traces of their own for each replica."""
    with (
        override(current, strategy=replica.strategy, replica=replica),
        override(state, trace_context=(replica.strategy, replica.index)),
        on_device(replica.devices[0]),
    ):
        return work()


def _sharing_creator(created: dict[Any, list[Any]]) -> Callable[..., Any]:
    """A replica's nth variable of some name is the one that the first replica to get there made."""
    seen: collections.Counter[Any] = collections.Counter()

    def creator(next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        name = re.sub(r"_\d+(?=/|$)", "", kwargs.get("name") or "")  # Layers number themselves.
        made = created.setdefault(name, [])
        if seen[name] == len(made):
            made.append(next_creator(**kwargs))
        seen[name] += 1
        return made[seen[name] - 1]

    return creator


def run_replicas(strategy: Any, function: Callable[..., Any], arguments: Any) -> Any:
    """Call `function` once for each replica, with that replica's part of `(args, kwargs)`."""
    count = len(strategy.extended.worker_devices)
    created: dict[Any, list[Any]] = {}

    def work(index: int) -> Any:
        args, kwargs = select(index, arguments)
        with variable_creator_scope(_sharing_creator(created)):
            return function(*args, **kwargs)

    if count == 1:
        return run_as(ReplicaContext(strategy, 0), functools.partial(work, 0))
    replicas = [_Replica(strategy, i, functools.partial(work, i)) for i in range(count)]
    try:
        while True:
            for replica in replicas:
                replica.take_turn()
            requests = [replica.request for replica in replicas if replica.request is not None]
            if not requests:
                return regroup([replica.result for replica in replicas])
            merged = _merge(strategy, requests)
            for replica in replicas:
                replica.result = select(replica.index, merged)
    finally:
        for replica in replicas:
            replica.stop()


def _merge(strategy: Any, requests: list[Any]) -> Any:
    if len(requests) != len(strategy.extended.worker_devices):
        raise RuntimeError("Some replicas made a different number of merge_call() calls.")
    args, kwargs = regroup([arguments for _, arguments in requests])
    return requests[0][0](strategy, *args, **kwargs)
