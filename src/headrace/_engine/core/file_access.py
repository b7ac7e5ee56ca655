"""A model file is data: the rules for which files its ops may touch.

They may read the model's own folder, and use the paths that the caller passed in as strings.
Anything else needs `allow_file_access`, or a folder listed in HEADRACE_ALLOW_FILES.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.origin import Origin

_MAX_PASSED_STRINGS = 4096  # A larger tensor is a batch of data, which is not worth holding on to.
# The files of a checkpoint, and those that a Saver writes on the way, start with its prefix.
_CHECKPOINT_PART = re.compile(
    r"(_temp\w*(/part)?)?(-[\d?]{5}-of-[\d?]{5})?(\.index|\.data-[\w?-]+)?"
)
_passed: collections.deque[np.ndarray] = collections.deque(maxlen=256)
_is_loading = contextvars.ContextVar("is_loading", default=False)
_allowed: list[tuple[str, bool]] = []


class ModelSource:
    """The file that nodes were read from, as their `Origin.source`."""

    def __init__(self, name: Any, folder: Any = None) -> None:
        self.name = os.fsdecode(name)
        self.folder = None if folder is None else _resolved(folder)

    def __str__(self) -> str:
        return self.name


def _resolved(path: Any) -> str:
    return os.path.realpath(os.fsdecode(path))


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def allow_file_access(path: Any, writing: bool = False) -> None:
    """Let the ops of loaded models read a file or all within a folder, and maybe write there."""
    _allowed.append((_resolved(path), writing))


def note_passed(arrays: Iterable[np.ndarray]) -> None:
    """Remember the strings among the arrays that a caller gave to a model: they may be paths."""
    for array in arrays:
        if array.dtype.kind == "O" and array.size <= _MAX_PASSED_STRINGS and not _is_loading.get():
            _passed.append(array)


@contextlib.contextmanager
def passing_models_own() -> Iterator[None]:
    """In this block, what is passed to a model comes from its own files and permits nothing."""
    token = _is_loading.set(True)
    try:
        yield
    finally:
        _is_loading.reset(token)


def was_passed(path: bytes) -> bool:
    for array in reversed(list(_passed)):
        for given in (item for item in array.flat if isinstance(item, bytes)):
            if given == path:
                return True
            is_prefix = os.path.basename(given).strip(b".") and path.startswith(given)
            if is_prefix and _CHECKPOINT_PART.fullmatch(os.fsdecode(path[len(given) :])):
                return True
    return False


def check_file_access(path: Any, origin: Origin | None, writing: bool = False) -> None:
    """Raise PermissionDeniedError if a node came from a model file and may not use this path."""
    if origin is None or origin.source is None or was_passed(os.fsencode(path)):
        return
    listed = filter(None, os.environ.get("HEADRACE_ALLOW_FILES", "").split(os.pathsep))
    places = [*_allowed, *((_resolved(folder), True) for folder in listed)]
    if (folder := getattr(origin.source, "folder", None)) is not None:
        places.append((folder, False))
    resolved = _resolved(path)
    if not any(_is_within(resolved, place) and may >= writing for place, may in places):
        raise errors.PermissionDeniedError.of(
            f"{origin.source} tried to {'write' if writing else 'read'} {resolved!r}. A loaded "
            "model may only read its own folder and use paths that you pass to it. If you trust "
            f"it, call headrace.allow_file_access(path{', writing=True' * writing}), or list a "
            "folder in HEADRACE_ALLOW_FILES."
        )
