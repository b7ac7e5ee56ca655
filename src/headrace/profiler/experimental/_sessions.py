"""Starting and stopping a profile that ends in a log folder."""

from __future__ import annotations

import os
import time
from typing import Any, NamedTuple

from headrace._engine.backends.cpu import profiling
from headrace._engine.core import errors

__all__ = ["Profile", "ProfilerOptions", "Trace", "start", "stop"]

_running: list[tuple[profiling.Profile, str]] = []


class ProfilerOptions(NamedTuple):
    """Hints for TensorFlow's tracers. Every op is traced here, whatever they say."""

    host_tracer_level: int = 2
    python_tracer_level: int = 0
    device_tracer_level: int = 1
    delay_ms: int | None = None


def start(logdir: str | os.PathLike[str], options: ProfilerOptions | None = None) -> None:
    """Start timing ops. `stop` writes the results under `logdir`."""
    if profiling.Profile._open is not None:
        raise errors.AlreadyExistsError.of("Another profiler is running.")
    _running.append((profiling.Profile().__enter__(), os.fspath(logdir)))


def stop(save: bool = True) -> None:
    """Stop, and write a table and a Perfetto trace to `logdir/plugins/profile/<time>/`."""
    if not _running:
        raise errors.UnavailableError.of("Cannot export profiling results. No profiler is running.")
    profile, logdir = _running.pop()
    profile.__exit__()
    if save:
        folder = os.path.join(logdir, "plugins", "profile", time.strftime("%Y_%m_%d_%H_%M_%S"))
        os.makedirs(folder, exist_ok=True)
        profile.write_trace(os.path.join(folder, "headrace.trace.json"))
        with open(os.path.join(folder, "ops.txt"), "w", encoding="utf-8") as file:
            print(profile.table(None), file=file)


class Profile:
    """Calls `start` and `stop` around a `with` block."""

    def __init__(
        self, logdir: str | os.PathLike[str], options: ProfilerOptions | None = None
    ) -> None:
        self._logdir, self._options = logdir, options

    def __enter__(self) -> None:
        start(self._logdir, self._options)

    def __exit__(self, *exception: object) -> None:
        stop()


class Trace:
    """Marks a `with` block on the timeline of the open profile, if there is one."""

    def __init__(self, name: str, **kwargs: Any) -> None:
        self._name, self._metadata = name, kwargs

    def set_metadata(self, **kwargs: Any) -> None:
        """Add to what the timeline shows about the block."""
        self._metadata.update(kwargs)

    def __enter__(self) -> Trace:
        self._start = time.monotonic_ns()
        return self

    def __exit__(self, *exception: object) -> None:
        if profile := profiling.Profile._open:
            details = {key: str(value) for key, value in self._metadata.items()}
            profile.mark(self._name, self._start, time.monotonic_ns(), details)
