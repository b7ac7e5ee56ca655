"""Paths, and whole files, on the local file system."""

from __future__ import annotations

import errno
import glob
import os
import re
from typing import Any

from headrace._engine.core import errors

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9.]+)://")


def local_path(path: Any) -> str:
    """A path as text, from bytes, text, a path object, an eager tensor or a file:// address."""
    text = os.fsdecode(path.numpy() if hasattr(path, "numpy") else path)
    scheme = _SCHEME.match(text)
    if scheme is None:
        return text
    if scheme[1] != "file":
        raise errors.UnimplementedError.of(
            f"File system scheme {scheme[1]!r} not implemented (file: {text!r}). headrace reads "
            "local files only: copy the file here, or mount its file system."
        )
    return text[scheme.end() :]


def matching_paths(pattern: Any) -> list[str]:
    """The sorted paths that match a pattern with `*`, `?`, `[...]` and backslash escapes."""

    def translated(match: re.Match[str]) -> str:
        return glob.escape(match[1]) if match[1] else "[!" if match[0] == "[^" else "*"

    text = re.sub(r"\\(.)|\[\^|\*+", translated, local_path(pattern))
    return sorted(glob.glob(text, include_hidden=True))


def pattern_root(pattern: Any) -> str:
    """The path within which all matches of a pattern lie."""
    text = local_path(pattern)
    fixed = re.split(r"[*?[\\]", text)[0]
    if fixed == text:
        return text
    climbs = text[len(fixed) :].replace("\\", "").split(os.sep).count(os.pardir)
    return os.path.join(os.path.dirname(fixed) or os.curdir, *[os.pardir] * climbs)


def replace_file(path: str, data: bytes) -> None:
    """Write a file so that a failure leaves the previous one. Devices and pipes are written to."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            device.write(data)
        return
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    temporary = os.path.join(os.path.dirname(target), f".tmp{os.urandom(8).hex()}")
    try:
        with open(temporary, "wb") as file:
            file.write(data)
        if os.path.exists(target):
            os.chmod(temporary, os.stat(target).st_mode)
        os.replace(temporary, target)
    except OSError as error:
        if os.path.exists(temporary):
            os.remove(temporary)
        raise OSError(error.errno, error.strerror, path) from None
