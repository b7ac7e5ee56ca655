"""A conditional that traces one branch only, where the predicate is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._api.control import cond
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor

__all__ = ["smart_cond", "smart_constant_value"]


def smart_constant_value(pred: Any) -> bool | None:
    """The value of a predicate, or None if it is known only when the graph runs."""
    if isinstance(pred, Tensor):
        value = static_value(pred)
        return None if value is None else bool(value)
    if pred not in (0, 1):
        raise TypeError(f"`pred` must be a tensor, a bool, 1 or 0. Got {pred!r}.")
    return bool(pred)


def smart_cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """Call the chosen function if `pred` is known, and otherwise build a `tf.cond`."""
    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError("`true_fn` and `false_fn` must be callable.")
    value = smart_constant_value(pred)
    if value is None:
        return cond(pred, true_fn, false_fn, name)
    return true_fn() if value else false_fn()
