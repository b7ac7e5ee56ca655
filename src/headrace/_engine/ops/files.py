"""Reading, writing and finding whole files."""

from __future__ import annotations

import os

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.file_access import check_file_access, note_passed, was_passed
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.shape import SCALAR, TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._paths import local_path, matching_paths, pattern_root, replace_file
from headrace._engine.ops._strings import check_scalar, one_string, scalar, strings


def permitted_path(name: bytes, origin: Origin | None, writing: bool = False) -> str:
    """The local path of a file that a node names, if the node may use it."""
    path = local_path(name)
    check_file_access(path, origin, writing)
    return path


read_file = define_op("ReadFile", "filename: string -> contents: string", Effect.READS)
read_file.no_gradient()


@read_file.shape
def _read_shape(filename: Tensor) -> TensorShape:
    check_scalar(filename, "filename")
    return SCALAR


@read_file.kernel
def _read_kernel(filename: np.ndarray, *, origin: Origin | None) -> np.ndarray:
    with open(permitted_path(scalar(filename, "filename"), origin), "rb", buffering=0) as file:
        return one_string(file.read())


write_file = define_op("WriteFile", "filename: string, contents: string ->", Effect.WRITES)
write_file.no_gradient()


@write_file.kernel
def _write_kernel(filename: np.ndarray, contents: np.ndarray, *, origin: Origin | None) -> None:
    path = permitted_path(scalar(filename, "filename"), origin, writing=True)
    data = scalar(contents, "contents")
    os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
    replace_file(path, data)


matching_files = define_op("MatchingFiles", "pattern: string -> filenames: string", Effect.READS)
matching_files.no_gradient().shape(lambda pattern: [None])


@matching_files.kernel
def _matching_kernel(patterns: np.ndarray, *, origin: Origin | None) -> np.ndarray:
    if patterns.ndim > 1:
        raise ValueError(f"pattern must be a scalar or a vector, got shape {patterns.shape}.")
    found = []
    for pattern in patterns.flat:
        found += permitted_matches(pattern, origin)
    return strings(sorted(found))


def permitted_matches(pattern: bytes, origin: Origin | None) -> list[bytes]:
    """The paths that match a pattern, if a node may look for them."""
    try:
        check_file_access(pattern_root(pattern), origin)
    except errors.PermissionDeniedError:
        if not was_passed(pattern):
            raise
        found = [*map(os.fsencode, matching_paths(pattern))]
        for start in range(0, len(found), 4096):  # To pass a pattern is to pass its matches.
            note_passed([strings(found[start : start + 4096])])
        return found
    return [*map(os.fsencode, matching_paths(pattern))]
