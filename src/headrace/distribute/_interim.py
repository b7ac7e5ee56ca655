"""What optimizers ask about merging, at `tf.__internal__.distribute`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace.distribute._context import current

__all__ = ["maybe_merge_call", "strategy_supports_no_merge_call"]


def strategy_supports_no_merge_call() -> bool:
    """Whether a replica may update its own copy of a variable without meeting the others."""
    return current.strategy is None or not current.strategy.extended._use_merge_call()


def maybe_merge_call(fn: Callable[..., Any], strategy: Any, *args: Any, **kwargs: Any) -> Any:
    """Call `fn(strategy, ...)` in this replica if the strategy allows it, or else in a merge."""
    if strategy_supports_no_merge_call() or current.replica is None:
        return fn(strategy, *args, **kwargs)
    return current.replica.merge_call(fn, args, kwargs)
