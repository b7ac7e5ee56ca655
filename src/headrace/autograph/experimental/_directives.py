"""Calls and decorators that conversion looks for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace._engine.core.state import override
from headrace._engine.transforms.autograph import status

__all__ = ["do_not_convert", "set_loop_options"]


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    """Decorator that leaves a function, and those that it calls, as plain Python."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        with override(status, is_active=False):
            return func(*args, **kwargs)

    unconverted._do_not_convert = True  # type: ignore[attr-defined]
    return unconverted


def set_loop_options(
    parallel_iterations: int = 10,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    shape_invariants: Any = (),
) -> None:
    """As the first statement of a loop over tensors, give it the options of `tf.while_loop`.

    `shape_invariants` is a list of pairs of a loop variable and its shape. Conversion reads the
    arguments before the loop starts; the call itself does nothing.
    """
