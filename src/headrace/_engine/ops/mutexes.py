"""Locks, for `tf.CriticalSection`."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.resources import box, current_store
from headrace._engine.core.shape import TensorShape


class _Hold:
    """A hold on a lock. It ends with the object, so that a run that fails lets go too."""

    def __init__(self, lock: Any) -> None:
        self._locks: list[Any] = []
        lock.acquire()
        self._locks.append(lock)

    def release(self) -> None:
        while self._locks:
            self._locks.pop().release()

    __del__ = release


mutex = define_op("MutexV2", "-> resource: resource", Effect.READS, container="", shared_name="")
mutex.no_gradient().shape(lambda: TensorShape([]))


@mutex.kernel
def _mutex_kernel(*, container: str, shared_name: str, origin: Origin | None) -> np.ndarray:
    # Reentrant, because a traceback can keep a failed run's hold alive while its thread goes on.
    key = ("mutex", container, shared_name) if shared_name else origin
    return box(threading.RLock() if key is None else current_store().get(key, threading.RLock))


lock = define_op("MutexLock", "mutex: resource -> mutex_lock: variant", Effect.WRITES).no_gradient()
lock.shape(lambda handle: TensorShape([]))
lock.kernel(lambda handle: box(_Hold(handle.item())))

unlock = define_op("ConsumeMutexLock", "mutex_lock: variant ->", Effect.WRITES).no_gradient()
unlock.kernel(lambda hold: hold.item().release())
