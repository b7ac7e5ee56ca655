"""Where an op came from in the user's program, and errors that say so."""

from __future__ import annotations

import errno
import os
import sys
from types import FrameType, TracebackType
from typing import TypeVar

from headrace._engine.core import errors

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_E = TypeVar("_E", bound=BaseException)
_CLASS_OF_ERRNO = {
    errno.ENOENT: errors.NotFoundError,
    errno.EEXIST: errors.AlreadyExistsError,
    errno.EACCES: errors.PermissionDeniedError,
    errno.EPERM: errors.PermissionDeniedError,
    errno.EROFS: errors.PermissionDeniedError,
    errno.ENOSPC: errors.ResourceExhaustedError,
    errno.EFBIG: errors.ResourceExhaustedError,
}


class Origin:
    """The identity of a node, which its copies keep through inlining and rewriting."""

    __slots__ = ("__weakref__", "line", "name", "source")

    def __init__(self, name: str, line: tuple[str, int] | None, source: object = None) -> None:
        self.name = name
        self.line = line
        self.source = source  # The model file that the node was read from, if any.


def _is_ours(frame: FrameType) -> bool:
    filename = frame.f_code.co_filename
    return filename.startswith((_PACKAGE, "<frozen runpy>")) or filename.endswith("contextlib.py")


def user_line() -> tuple[str, int] | None:
    """The file and line of the innermost caller outside headrace."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _is_ours(frame):
        frame = frame.f_back
    return None if frame is None else (frame.f_code.co_filename, frame.f_lineno)


def describe(op_type: str, origin: Origin | None) -> str:
    """Name an op for an error message, as in `MatMul 'dense/MatMul' at model.py:41`."""
    op_type = op_type.removeprefix("_Contraction")  # A fused product is the user's product.
    line = user_line() if origin is None else origin.line
    name = "" if origin is None or origin.name in ("", op_type) else f" {origin.name!r}"
    return op_type + name + (f" at {os.path.basename(line[0])}:{line[1]}" if line else "")


def as_op_error(error: Exception) -> errors.OpError:
    """The TensorFlow error that stands for an exception from a kernel or the file system."""
    if isinstance(error, errors.OpError):
        return error
    cls: type[errors.OpError] = errors.UnknownError
    if isinstance(error, MemoryError):
        cls = errors.ResourceExhaustedError
    elif isinstance(error, NotImplementedError):
        cls = errors.UnimplementedError
    elif isinstance(error, OSError):
        cls = _CLASS_OF_ERRNO.get(error.errno or 0, errors.FailedPreconditionError)
    elif isinstance(error, (ValueError, TypeError, IndexError, ArithmeticError)):
        cls = errors.InvalidArgumentError
    return cls(None, None, str(error) or type(error).__name__)


def located(error: Exception, op_type: str, origin: Origin | None) -> errors.OpError:
    """The error to raise for a kernel's exception: it names the op and the user's line."""
    result = as_op_error(error)
    if not result._located:
        result.message = f"{describe(op_type, origin)}: {result.message}"
        result._located = True
    if result is not error and _showing_all_frames():
        result.__traceback__ = error.__traceback__
    return without_our_frames(result)


def _showing_all_frames() -> bool:
    return bool(os.environ.get("HEADRACE_FULL_TRACEBACKS"))


def without_our_frames(error: _E) -> _E:
    """Drop headrace's frames from a traceback, unless HEADRACE_FULL_TRACEBACKS is set."""
    if _showing_all_frames():
        return error
    kept = []
    entry = error.__traceback__
    while entry is not None:
        if not _is_ours(entry.tb_frame):
            kept.append(entry)
        entry = entry.tb_next
    chain = None
    for entry in reversed(kept):
        chain = TracebackType(chain, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(chain)
