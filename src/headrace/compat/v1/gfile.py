"""Files, under TensorFlow 1's names."""

from __future__ import annotations

import functools
from typing import Any

from headrace.io import gfile
from headrace.io.gfile import GFile

__all__ = [
    "Copy", "DeleteRecursively", "Exists", "FastGFile", "GFile", "Glob", "IsDirectory",
    "ListDirectory", "MakeDirs", "MkDir", "Open", "Remove", "Rename", "Stat", "Walk",
]  # fmt: skip

FastGFile = Open = GFile


def Copy(oldpath: Any, newpath: Any, overwrite: bool = False) -> None:
    """Copy a file to a full path."""
    gfile.copy(oldpath, newpath, overwrite)


def Rename(oldname: Any, newname: Any, overwrite: bool = False) -> None:
    """Move a file or folder."""
    gfile.rename(oldname, newname, overwrite)


def Walk(top: Any, in_order: bool = True) -> Any:
    """Each folder within `top`, with the names of its folders and of its files."""
    return gfile.walk(top, in_order)


def _of_file(function: Any) -> Any:
    return functools.wraps(function, updated=())(lambda filename: function(filename))


def _of_folder(function: Any) -> Any:
    return functools.wraps(function, updated=())(lambda dirname: function(dirname))


Exists, Glob, Remove, Stat = map(_of_file, (gfile.exists, gfile.glob, gfile.remove, gfile.stat))
IsDirectory, ListDirectory = map(_of_folder, (gfile.isdir, gfile.listdir))
MakeDirs, MkDir, DeleteRecursively = map(_of_folder, (gfile.makedirs, gfile.mkdir, gfile.rmtree))
