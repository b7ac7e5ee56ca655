"""Translating axis numbers and per-axis lists from one data format to another."""

from __future__ import annotations

import numpy as np

from headrace._engine.core.attrs import INDEX_TYPE
from headrace._engine.core.registry import define_op
from headrace._engine.ops._rules import same_shape

dim_map, vec_permute = (
    define_op(name, "x: T -> y: T", T=INDEX_TYPE, src_format="NHWC", dst_format="NCHW")
    for name in ("DataFormatDimMap", "DataFormatVecPermute")
)
for _op in (dim_map, vec_permute):
    _op.no_gradient().shape(same_shape)


def _places(letters: str, among: str) -> np.ndarray:
    if sorted(letters) != sorted(among):
        raise ValueError(f"the formats {letters} and {among} must have the same letters.")
    return np.array([among.index(letter) for letter in letters])


@dim_map.kernel
def _dim_map_kernel(x: np.ndarray, *, src_format: str, dst_format: str) -> np.ndarray:
    return _places(src_format, dst_format)[x % len(src_format)]


@vec_permute.kernel
def _vec_permute_kernel(x: np.ndarray, *, src_format: str, dst_format: str) -> np.ndarray:
    if len(x) == len(src_format) - 2:  # Only the spatial axes.
        src_format, dst_format = (
            f.replace("N", "").replace("C", "") for f in (src_format, dst_format)
        )
    if len(x) != len(src_format):
        raise ValueError(f"expected one entry for each axis of {src_format}, got shape {x.shape}.")
    return x[_places(dst_format, src_format)]
