"""Locks that a forked child can take, although the thread that held them stayed behind."""

from __future__ import annotations

import functools
import importlib._bootstrap
import os
import sys
import threading
import time
import weakref
from typing import Any

_SECONDS_FOR_IMPORTS = 10
_locks: weakref.WeakSet[Any] = weakref.WeakSet()


class Forks:
    """How many forks led to this process, and whether the last one left threads behind."""

    count = 0
    had_threads = False


def new_lock() -> Any:
    """A re-entrant lock that is free in a forked child, unless the forking thread holds it."""
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _locks_of_cached_properties() -> list[Any]:
    """Before Python 3.12, each `cached_property` has one lock for all instances."""
    if sys.version_info >= (3, 12):
        return []
    modules = [each for name, each in sys.modules.items() if name.startswith("headrace.")]
    classes = [x for each in modules for x in vars(each).values() if isinstance(x, type)]
    members = [member for cls in set(classes) for member in vars(cls).values()]
    return [x.lock for x in members if type(x) is functools.cached_property]  # type: ignore[attr-defined]


def _imports_of_other_threads() -> list[str]:
    held = getattr(importlib._bootstrap, "_module_locks", {}).copy()
    nobody = None, threading.get_ident()
    return [name for name, lock in held.items() if getattr(lock(), "owner", None) not in nobody]


def _before_fork() -> None:
    Forks.had_threads = len(sys._current_frames()) > 1
    # Modules load on first use, in any thread, and a child could never finish a half-run one.
    deadline = time.monotonic() + _SECONDS_FOR_IMPORTS
    while _imports_of_other_threads() and time.monotonic() < deadline:
        time.sleep(0.001)


def _in_child() -> None:
    Forks.count += 1
    if Forks.had_threads:
        for lock in [*_locks, *_locks_of_cached_properties()]:
            if not lock._is_owned():
                lock._at_fork_reinit()


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
