"""The `with` blocks that work alike in eager mode and in a graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._engine.core.graph import device_scope
from headrace._engine.core.state import current_scopes, outermost_graph, override, state


class name_scope:
    """Prefix the names of the ops and variables made in a `with` block.

    A name that ends in a slash re-enters that exact scope.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"name for name_scope must be a string, got {name!r}.")
        self.name = name

    def __enter__(self) -> str:
        graph, scopes, name = state.graph, current_scopes(), self.name
        if name and not name.endswith("/"):
            name = (scopes.name + name if graph is None else graph.full_name(name)) + "/"
        scopes.outer_names += (scopes.name,)
        scopes.name = name
        return name

    def __exit__(self, *exception: object) -> None:
        scopes = current_scopes()
        scopes.name, scopes.outer_names = scopes.outer_names[-1], scopes.outer_names[:-1]


_NO_SCOPE = contextlib.nullcontext()


def op_scope(name: str | None, default_name: str) -> contextlib.AbstractContextManager[Any]:
    """Group the nodes of a function that is made of several ops. Eager ops have no names.

    Pass the value of the `with` block as `name` to the last op, which then takes the scope's name.
    """
    return _NO_SCOPE if state.graph is None else name_scope(name or default_name)


def get_current_name_scope() -> str:
    """The current name scope, without its final slash."""
    return current_scopes().name[:-1]


def control_dependencies(
    control_inputs: Iterable[Any] | None,
) -> contextlib.AbstractContextManager[Any]:
    """Run the ops of the `with` block after `control_inputs`, as eager mode does anyway."""
    graph = state.graph
    return _NO_SCOPE if graph is None else graph.control_dependencies(control_inputs)


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """Ask for a device for the ops of the `with` block."""
    return device_scope(current_scopes(), device_name)


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """Leave all functions being traced, control dependencies and tapes. The name scope stays."""
    name = current_scopes().name
    with (
        override(state, graph=outermost_graph(), recorders=()),
        override(current_scopes(), name=name, controls=()),
    ):
        yield
