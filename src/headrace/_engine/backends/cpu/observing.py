"""Lets a profile time the ops that Python runs. Native plans report through their own hook."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headrace._engine.core.graph import Operation
    from headrace._engine.core.registry import OpDef
    from headrace._engine.core.signature import Attrs

# Each gets an op, its attributes, its node unless it ran eagerly, and the time at which it started.
observers: list[Callable[[OpDef, Attrs, Operation | None, int], None]] = []


def observed(op: OpDef, attrs: Attrs, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """An eager op's NumPy kernel, which an open profile sees."""

    def run(*arrays: Any) -> Any:
        if not observers:
            return kernel(*arrays)
        start = time.monotonic_ns()
        results = kernel(*arrays)
        for observer in observers:
            observer(op, attrs, None, start)
        return results

    return run
