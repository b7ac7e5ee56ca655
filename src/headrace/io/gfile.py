"""Local files, with TensorFlow's errors."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat as modes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from headrace._engine.core import errors
from headrace._engine.core.origin import as_op_error
from headrace._engine.ops._paths import local_path, matching_paths

__all__ = [
    "GFile", "copy", "exists", "get_registered_schemes", "glob", "isdir", "join", "listdir",
    "makedirs", "mkdir", "remove", "rename", "rmtree", "stat", "walk",
]  # fmt: skip


@contextlib.contextmanager
def _op_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise as_op_error(error) from None


class GFile:
    """A file that opens on first use. Text is UTF-8, and line endings stay as they are."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        if mode.replace("b", "") not in ("r", "w", "a", "r+", "w+", "a+"):
            raise errors.InvalidArgumentError.of(
                f"mode is {mode!r}, not 'r', 'w', 'a', 'r+', 'w+' or 'a+', with or without 'b'."
            )
        self.name, self.mode = name, mode
        self._file: Any = None
        self.closed = False

    def _opened(self, action: str = "") -> Any:
        is_allowed = "+" in self.mode or action in (
            "",
            "reading" if "r" in self.mode else "writing",
        )
        if not is_allowed:
            raise errors.PermissionDeniedError.of(f"File {self.name} isn't open for {action}.")
        if self._file is None:
            mode = self.mode.replace("b", "") + "b"
            # Using a closed file again must not wipe what was written.
            mode = mode.replace("w", "a") if self.closed else mode
            self._file, self.closed = open(local_path(self.name), mode), False  # noqa: SIM115
            if "+" in mode:
                self._file.seek(0)
        return self._file

    def _decoded(self, data: bytes) -> Any:
        return data if "b" in self.mode else data.decode()

    @_op_errors()
    def read(self, n: int = -1) -> Any:
        """The rest of the file, or `n` bytes of it. Text ends with a whole character."""
        file = self._opened("reading")
        data = file.read(n)
        while "b" not in self.mode and b"\x80" <= file.peek(1)[:1] < b"\xc0" and data:
            data += file.read(1)
        return self._decoded(data)

    def readline(self) -> Any:
        """The next line with its newline. As in TensorFlow, carriage returns are dropped."""
        try:
            return self._decoded(self._opened("reading").readline().replace(b"\r", b""))
        except OSError as error:
            raise as_op_error(error) from None

    def readlines(self) -> list[Any]:
        """The remaining lines."""
        return list(self)

    def write(self, file_content: Any) -> None:
        """Write text or bytes."""
        data = file_content.encode() if isinstance(file_content, str) else file_content
        try:
            file = self._opened("writing")
            if "+" in self.mode and "r" not in self.mode:  # Writing leaves the place of reading.
                place = file.tell()
                file.seek(0, os.SEEK_END)
                file.write(data)
                file.seek(place)
            else:
                file.write(data)
        except OSError as error:
            raise as_op_error(error) from None

    @_op_errors()
    def seek(self, offset: Any = None, whence: int = 0, position: Any = None) -> int:
        """Move to a byte, counted from the start (0), the current place (1) or the end (2)."""
        if (offset is None) == (position is None):
            raise TypeError("seek() takes exactly one of offset and position.")
        if whence not in (0, 1, 2):
            raise errors.InvalidArgumentError.of(f"whence must be 0, 1 or 2, got {whence}.")
        return self._opened().seek(position if offset is None else offset, whence)

    @_op_errors()
    def tell(self) -> int:
        """The current place, in bytes."""
        return self._opened().tell()

    def seekable(self) -> bool:
        """True."""
        return True

    def size(self) -> int:
        """The file's length in bytes."""
        self.flush()
        return stat(self.name).length

    @_op_errors()
    def flush(self) -> None:
        """Hand what was written to the system."""
        if self._file is not None:
            self._file.flush()

    @_op_errors()
    def close(self) -> None:
        """Close the file."""
        file, self._file = self._file, None
        self.closed = self.closed or file is not None
        if file is not None:
            file.close()

    def __del__(self) -> None:
        if getattr(self, "_file", None) is not None:
            self.close()

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> GFile:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    next = __next__


class FileStatistics(NamedTuple):
    """What `stat` tells."""

    length: int
    mtime_nsec: int
    is_directory: bool


def get_registered_schemes() -> list[str]:
    """The schemes that a path may start with."""
    return ["", "file"]


def exists(path: Any) -> bool:
    """Whether there is a file or folder at a path."""
    return os.path.exists(local_path(path))


def isdir(path: Any) -> bool:
    """Whether there is a folder at a path."""
    return os.path.isdir(local_path(path))


def join(path: Any, *paths: Any) -> str:
    """Join the parts of a path."""
    return os.path.join(os.fsdecode(path), *map(os.fsdecode, paths))


def glob(pattern: Any) -> list[str]:
    """The paths that match one pattern or a list of them."""
    patterns = pattern if isinstance(pattern, (list, tuple)) else [pattern]
    found = []
    for each in patterns:
        scheme = "file://" if isinstance(each, str) and each.startswith("file://") else ""
        found += [scheme + path for path in matching_paths(each)]
    return found


@_op_errors()
def stat(path: Any) -> FileStatistics:
    """The length, time of change and kind of a file."""
    found = os.stat(local_path(path))
    return FileStatistics(found.st_size, found.st_mtime_ns, modes.S_ISDIR(found.st_mode))


@_op_errors()
def listdir(path: Any) -> list[str]:
    """The names in a folder, in no set order."""
    if not isdir(path):
        raise errors.NotFoundError.of(f"Could not find directory {local_path(path)}")
    return os.listdir(local_path(path))


def walk(
    top: Any, topdown: bool = True, onerror: Callable[[Any], Any] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each folder within `top`, with the names of its folders and of its files."""
    report = onerror and (lambda error: onerror(as_op_error(error)))
    return os.walk(local_path(top), topdown, report, followlinks=True)  # type: ignore[arg-type]


@_op_errors()
def mkdir(path: Any) -> None:
    """Make a folder whose parent exists, unless it is there."""
    if not isdir(path):
        os.mkdir(local_path(path))


@_op_errors()
def makedirs(path: Any) -> None:
    """Make a folder and its parents, unless they are there."""
    if exists(path) and not isdir(path):
        raise errors.FailedPreconditionError.of(f"{local_path(path)} is not a directory.")
    os.makedirs(local_path(path) or os.curdir, exist_ok=True)


def _target(path: Any, overwrite: bool) -> str:
    if not overwrite and exists(path):
        raise errors.AlreadyExistsError.of(f"{local_path(path)} exists. Pass overwrite=True.")
    return local_path(path)


@_op_errors()
def copy(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Copy a file to a full path."""
    shutil.copyfile(local_path(src), _target(dst, overwrite))


@_op_errors()
def rename(src: Any, dst: Any, overwrite: bool = False) -> None:
    """Move a file or folder, also to another disk."""
    source, target = local_path(src), _target(dst, overwrite)
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV or os.path.isdir(target):
            raise
        shutil.move(source, target)


@_op_errors()
def remove(path: Any) -> None:
    """Delete a file."""
    os.remove(local_path(path))


@_op_errors()
def rmtree(path: Any) -> None:
    """Delete a file, or a folder and all within it."""
    path = local_path(path)
    (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.remove)(path)
