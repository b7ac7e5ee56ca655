"""The bounded queue behind the queue ops. Its elements are tuples of arrays."""

from __future__ import annotations

import collections
import random
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.dtypes import DType
from headrace._engine.core.shape import TensorShape

Element = Sequence[np.ndarray]


class Queue:
    """First in, first out, or with `shuffler` at random. `pads` batches elements of any size."""

    def __init__(
        self,
        dtypes: Sequence[DType],
        shapes: Sequence[TensorShape],
        capacity: int,
        pads: bool = False,
        shuffler: random.Random | None = None,
        reserve: int = 0,
    ) -> None:
        if shapes and len(shapes) != len(dtypes):
            raise ValueError(f"a queue of {len(dtypes)} components got {len(shapes)} shapes.")
        if 0 <= capacity <= reserve:
            raise ValueError(f"the capacity {capacity} must be more than {reserve}.")
        self.dtypes, self.shapes, self.closed = tuple(dtypes), shapes, False
        self._capacity = capacity if capacity >= 0 else float("inf")
        self._pads, self._shuffler, self._reserve = pads, shuffler, reserve
        self._items: collections.deque[Element] = collections.deque()
        self._changed = threading.Condition()
        # Callers take turns, so that the elements of one call stay together.
        self._putting, self._taking = threading.Lock(), threading.Lock()
        self._pending, self._cancelled = 0, False

    def __len__(self) -> int:
        return len(self._items)

    def _wait(self, ready: Callable[[], bool], deadline: float | None) -> None:
        if not self._changed.wait_for(ready, deadline and deadline - time.monotonic()):
            raise errors.DeadlineExceededError.of("timed out waiting for the queue.")

    def put(self, elements: Sequence[Element], deadline: float | None = None) -> None:
        """Add elements, waiting for room for each."""
        for array, shape in zip(elements[0] if elements else (), self.shapes, strict=False):
            if not shape.is_compatible_with(TensorShape.of(array.shape)):
                raise ValueError(f"the queue holds shape {shape}, got {array.shape}.")
        with self._changed:
            if self.closed:
                raise errors.CancelledError.of("the queue is closed.")
            self._pending += 1
        try:
            with self._putting, self._changed:
                for element in elements:
                    self._wait(lambda: self._cancelled or len(self) < self._capacity, deadline)
                    if self._cancelled:
                        raise errors.CancelledError.of("the enqueue operation was cancelled.")
                    self._items.append(element)
                    self._changed.notify_all()
        finally:
            with self._changed:
                self._pending -= 1
                self._changed.notify_all()

    def _can_take(self) -> bool:
        if self.closed:
            return bool(self._items) or not self._pending
        return len(self) > self._reserve

    def take(self, count: int, fewer: bool = False, deadline: float | None = None) -> list[Element]:
        """Remove `count` elements, or with `fewer` the last ones of a closed queue."""
        items, taken = self._items, []
        with self._taking, self._changed:
            try:
                for _ in range(count):
                    self._wait(self._can_take, deadline)
                    if not items:
                        break
                    if self._shuffler is not None:
                        at = self._shuffler.randrange(len(items))
                        items[0], items[at] = items[at], items[0]
                    taken.append(items.popleft())
                    self._changed.notify_all()
                if len(taken) < count and not (fewer and taken):
                    raise errors.OutOfRangeError.of(
                        "the queue is closed and has insufficient elements "
                        f"(requested {count}, current size {len(taken)})."
                    )
            except BaseException:
                items.extendleft(reversed(taken))
                raise
        return taken

    def take_batch(self, count: int, fewer: bool, deadline: float | None) -> list[np.ndarray]:
        """`take`, with each component stacked."""
        if count < 0:
            raise ValueError(f"cannot dequeue {count} elements.")
        if not self.shapes or not (self._pads or all(s.is_fully_defined() for s in self.shapes)):
            raise ValueError("to dequeue several elements, the queue needs their shapes.")
        elements, batches = self.take(count, fewer, deadline), []
        for index, (dtype, shape) in enumerate(zip(self.dtypes, self.shapes, strict=True)):
            rows = [element[index] for element in elements]
            sizes = [
                max((row.shape[axis] for row in rows), default=0) if size is None else size
                for axis, size in enumerate(shape.as_list())
            ]
            batch = np.full([len(rows), *sizes], b"" if dtype.name == "string" else 0, dtype.numpy)
            for at, row in enumerate(rows):
                corner: Any = (at, *map(slice, row.shape), ...)
                batch[corner] = row
            batches.append(batch)
        return batches

    def close(self, cancel: bool) -> None:
        """Refuse new elements, and with `cancel` also those that wait for room."""
        with self._changed:
            self.closed, self._cancelled = True, self._cancelled or cancel
            self._changed.notify_all()
