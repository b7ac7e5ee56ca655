"""`Coordinator`: stopping a set of threads together."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.core.errors import OutOfRangeError

__all__ = ["Coordinator"]


class Coordinator:
    """Lets any thread ask all others to stop, and passes the first exception on to `join`.

    Exceptions of `clean_stop_exception_types`, by default OutOfRangeError, are a normal end.
    """

    def __init__(self, clean_stop_exception_types: Any = None) -> None:
        clean = clean_stop_exception_types
        self._clean = (OutOfRangeError,) if clean is None else tuple(clean)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._error: BaseException | None = None
        self._threads: set[threading.Thread] = set()
        self.joined = False

    def request_stop(self, ex: Any = None) -> None:
        """Ask all threads to stop. `ex` is the cause: an exception or `sys.exc_info()`."""
        error = ex[1] if isinstance(ex, tuple) else ex
        if isinstance(error, self._clean):
            error = None
        with self._lock:
            if self.joined and error is not None:
                raise error  # Nobody else is left to report it.
            if not self._stop.is_set():
                self._error = error
                self._stop.set()

    def clear_stop(self) -> None:
        """Forget the request to stop, and its cause."""
        with self._lock:
            self.joined, self._error = False, None
            self._stop.clear()

    def should_stop(self) -> bool:
        """Whether a stop was requested."""
        return self._stop.is_set()

    def wait_for_stop(self, timeout: float | None = None) -> bool:
        """Wait for a request to stop. False if the time ran out first."""
        return self._stop.wait(timeout)

    @contextlib.contextmanager
    def stop_on_exception(self) -> Iterator[None]:
        """Turn an exception in the `with` block into a request to stop."""
        try:
            yield
        except BaseException as error:
            self.request_stop(error)

    def register_thread(self, thread: threading.Thread) -> None:
        """Have `join` wait for this thread too."""
        with self._lock:
            self._threads.add(thread)

    def join(
        self,
        threads: Iterable[threading.Thread] | None = None,
        stop_grace_period_secs: float = 120,
        ignore_live_threads: bool = False,
    ) -> None:
        """Wait for the threads to end, then raise the exception that stopped them, if any."""
        with self._lock:
            waiting = self._threads | set(threads or ())
        deadline = None
        while waiting := {thread for thread in waiting if thread.is_alive()}:
            if self.should_stop():
                deadline = deadline or time.monotonic() + stop_grace_period_secs
                if time.monotonic() >= deadline:
                    break
            next(iter(waiting)).join(0.05)
        with self._lock:
            self.joined, self._threads = True, set()
        self.raise_requested_exception()
        if waiting and not ignore_live_threads:
            names = ", ".join(sorted(thread.name for thread in waiting))
            raise RuntimeError(f"Coordinator stopped with threads still running: {names}")

    def raise_requested_exception(self) -> None:
        """Raise the exception that was passed to `request_stop`, if there was one."""
        if self._error is not None:
            raise self._error
