"""Where ops go right now: to a kernel or into a graph, and who is listening."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from headrace._engine.core.graph import Graph, Operation
    from headrace._engine.core.registry import OpDef
    from headrace._engine.core.resources import ResourceStore
    from headrace._engine.core.tensor import Tensor
    from headrace._engine.core.variable import Variable


class Recorder(Protocol):
    """Listens to ops as they are applied: a gradient tape or a forward accumulator."""

    def record(
        self, op: OpDef, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None: ...

    def variable_accessed(self, variable: Variable) -> None: ...


class Settings:
    """Process-wide switches between TensorFlow 1 and 2 behaviour."""

    tf2 = True
    tensor_equality = True
    plain_dimensions = True  # Otherwise indexing a TensorShape gives a Dimension.
    run_functions_eagerly = False


class Scopes(threading.local):
    """The `with` blocks that are open on one graph, or in eager mode, in this thread."""

    name = ""
    outer_names: tuple[str, ...] = ()
    devices: tuple[Any, ...] = ()
    controls: tuple[Operation, ...] = ()
    gradient_overrides: dict[str, str] = {}  # noqa: RUF012  (replaced, never mutated)


class State(threading.local):
    """This thread's context. A class attribute is the default of every thread."""

    graph: Graph | None = None  # None means eager execution.
    recorders: tuple[Recorder, ...] = ()
    store: ResourceStore | None = None  # None means the store of eager mode.
    device: str | None = None  # The full name of the one that eager ops are asked to run on.
    allows_fallback = True  # Whether soft placement may move them to the CPU.
    variable_creators: tuple[Any, ...] = ()
    trace_context: tuple[Any, ...] = ()  # Whatever else a trace depends on, such as a replica.


SAVING = ("saving",)  # The trace context in which a distributed variable acts as one copy.
settings = Settings()
state = State()
eager_scopes = Scopes()
_UNSET = object()


@contextlib.contextmanager
def override(local: threading.local, **values: Any) -> Iterator[None]:
    """Set attributes of a thread-local object for the length of a `with` block."""
    own = vars(local)
    saved = {key: own.get(key, _UNSET) for key in values}
    own.update(values)
    try:
        yield
    finally:
        for key, value in saved.items():
            # Deleting lets a default that changed meanwhile show through.
            if value is _UNSET:
                own.pop(key, None)
            else:
                own[key] = value


def current_scopes() -> Scopes:
    """The open scopes of the graph being built, or of eager mode."""
    graph = state.graph
    return eager_scopes if graph is None else graph.scopes


def executing_eagerly() -> bool:
    """Whether ops run at once in this thread, instead of being added to a graph."""
    return state.graph is None


def outermost_graph() -> Graph | None:
    """The graph that encloses all functions being traced, or None if that is eager mode."""
    graph = state.graph
    while graph is not None and graph.building_function:
        graph = graph.outer_graph
    return graph


def executing_eagerly_outside_functions() -> bool:
    """Whether execution is eager once all functions being traced are left."""
    return outermost_graph() is None


def inside_function() -> bool:
    """Whether a function is being traced."""
    return state.graph is not None and state.graph.building_function


def eager_mode() -> contextlib.AbstractContextManager[None]:
    """Run ops at once inside the `with` block."""
    return override(state, graph=None)


def paused_recording() -> contextlib.AbstractContextManager[None]:
    """Hide the ops of the `with` block from all open tapes."""
    return override(state, recorders=())
