"""Older ways to say `tf.function(jit_compile=True)`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import control_dependencies
from headrace._engine.core.state import state
from headrace._engine.transforms.polymorphic_function import function

__all__ = ["compile", "jit_scope"]


@contextlib.contextmanager
def jit_scope(compile_ops: Any = True, separate_compiled_gradients: bool = False) -> Iterator[None]:
    """Ask for XLA for the graph that is being built. Which of its ops are meant is a hint."""
    if state.graph is None:
        raise RuntimeError("jit_scope needs a graph. Use it inside a tf.function.")
    if compile_ops:
        state.graph.ask_for_xla()
    yield


def compile(computation: Callable[..., Any], inputs: Sequence[Any] | None = None) -> Any:
    """Apply `computation` to `inputs`, compiled. A lone tensor comes back in a list."""
    if state.graph is None:
        return function(lambda: compile(computation, inputs), autograph=False, jit_compile=True)()
    if not isinstance(inputs, (list, tuple, type(None))):
        raise TypeError(f"inputs must be a list, got {inputs!r}.")
    state.graph.ask_for_xla()
    result = computation(*nest.map_structure(convert_to_tensor, list(inputs or ())))
    items = [] if result is None else result if isinstance(result, (list, tuple)) else [result]
    if any(map(nest.is_nested, items)):
        return nest.map_structure(convert_to_tensor, result)
    with control_dependencies([item for item in items if isinstance(item, Operation)]):
        outputs = [raw.Identity(item) for item in items if not isinstance(item, Operation)]
        return outputs or raw.NoOp()
