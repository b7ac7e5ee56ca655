"""The `with` blocks that work alike in eager mode and in a graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from headrace._engine.core import hooks
from headrace._engine.core.devices import HOST_NAME, DeviceSpec, is_accelerator, placement
from headrace._engine.core.graph import device_scope
from headrace._engine.core.state import (
    current_scopes,
    eager_scopes,
    outermost_graph,
    override,
    state,
)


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


class _Labeller:
    """A recorder that tells eager tensors which logical CPU made them."""

    def record(self, op: Any, inputs: Any, outputs: Sequence[Any], attrs: Any) -> None:
        for output in outputs if state.device and not is_accelerator(state.device) else ():
            output.device = state.device

    def variable_accessed(self, variable: Any) -> None:
        pass


@contextlib.contextmanager
def _eager_device(spec: DeviceSpec | None) -> Iterator[None]:
    name = placement.default if spec is None else state.device
    if spec is not None and spec != DeviceSpec():
        name = placement.resolve(
            DeviceSpec.from_string(name or "").make_merged_spec(spec)
        ).to_string()
    if name is not None and is_accelerator(name):
        placement.activate()
    with device_scope(eager_scopes, name), override(state, device=name):
        if name in (None, HOST_NAME) or is_accelerator(name or ""):
            yield
            return
        labeller = _Labeller()
        state.recorders += (labeller,)
        try:
            yield
        finally:
            state.recorders = tuple(each for each in state.recorders if each is not labeller)


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """Ask for a device for the ops of the `with` block. None ignores the enclosing requests.

    In a graph, a function from a node to a device name will also do.
    """
    spec = DeviceSpec.from_string(device_name) if isinstance(device_name, str) else device_name
    if isinstance(spec, tuple) and hasattr(spec, "device_type"):  # A tf.config.LogicalDevice.
        spec = DeviceSpec.from_string(device_name.name)
    if state.graph is None:
        if callable(spec):
            raise RuntimeError("tf.device takes a function only in a graph.")
        return _eager_device(spec)
    if spec is None:
        return state.graph.device(None)

    def merged(node: Any) -> str:
        if not callable(spec):
            return spec.make_merged_spec(DeviceSpec.from_string(node.device)).to_string()
        chosen = spec(node) or ""
        return (DeviceSpec.from_string(chosen) if isinstance(chosen, str) else chosen).to_string()

    return state.graph.device(merged)


def on_current_device(constant: Any) -> Any:
    """A new constant, moved to the accelerator that eager ops are asked to run on, if any."""
    if placement.is_active and state.graph is None:
        return hooks.move_tensor(constant, state.device)
    return constant


@contextlib.contextmanager
def init_scope() -> Iterator[None]:
    """Leave all functions being traced, control dependencies and tapes. The name scope stays."""
    name = current_scopes().name
    with (
        override(state, graph=outermost_graph(), recorders=()),
        override(current_scopes(), name=name, controls=()),
    ):
        yield
