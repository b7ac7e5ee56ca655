"""Branches and loops with TensorFlow 1's arguments and results."""

from __future__ import annotations

from typing import Any

from headrace._engine.transforms import jacobians as _jacobians
from headrace._engine.transforms.control import branches as _branches, loops as _loops

__all__ = ["cond", "hessians", "while_loop"]


def cond(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """Like `tf.cond`. Unless `strict`, a list of one result is unpacked."""
    if (fn1 and true_fn) or (fn2 and false_fn):
        raise TypeError(
            "fn1 and fn2 are old names for true_fn and false_fn: pass only one of each."
        )
    return _branches.cond(pred, true_fn or fn1, false_fn or fn2, strict, name)


def while_loop(
    cond: Any,
    body: Any,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Like `tf.while_loop`. Unless `return_same_structure`, a single variable is unpacked."""
    options = parallel_iterations, back_prop, swap_memory, maximum_iterations, name
    results = _loops.while_loop(cond, body, loop_vars, shape_invariants, *options)
    return results[0] if len(results) == 1 and not return_same_structure else results


def hessians(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
) -> list[Any]:
    """Like `tf.hessians`. The last three arguments are hints."""
    return _jacobians.hessians(ys, xs, name=name)
