"""Branches, loops and maps."""

from __future__ import annotations

from typing import Any

from headrace._engine.transforms.control import branches as _branches
from headrace._engine.transforms.control.branches import case, switch_case
from headrace._engine.transforms.control.critical_section import CriticalSection
from headrace._engine.transforms.control.folds import foldl, foldr, scan
from headrace._engine.transforms.control.loops import while_loop
from headrace._engine.transforms.control.tensor_array import TensorArray, TensorArraySpec
from headrace._engine.transforms.jacobians import hessians
from headrace._engine.transforms.vectorize.maps import map_fn, vectorized_map

__all__ = [
    "CriticalSection", "TensorArray", "TensorArraySpec", "case", "cond", "foldl", "foldr",
    "hessians", "map_fn", "scan", "switch_case", "vectorized_map", "while_loop",
]  # fmt: skip


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """`true_fn()` if `pred` is true, else `false_fn()`. A graph traces both, and runs one."""
    return _branches.cond(pred, true_fn, false_fn, True, name)
