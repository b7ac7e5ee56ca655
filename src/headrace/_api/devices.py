"""`tf.device`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._engine.core.devices import HOST, DeviceSpec, placement
from headrace._engine.core.graph import device_scope
from headrace._engine.core.state import eager_scopes, state
from headrace._engine.core.tensor import Tensor
from headrace._engine.core.variable import variable_creator_scope


def _current_device() -> str:
    return eager_scopes.devices[-1] if eager_scopes.devices else HOST.to_string()


class _Labeller:
    """A recorder that tells eager tensors which logical device made them."""

    def record(self, op: Any, inputs: Any, outputs: Sequence[Tensor], attrs: Any) -> None:
        for output in outputs:
            vars(output)["device"] = _current_device()

    def variable_accessed(self, variable: Any) -> None:
        pass

    def create(self, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
        variable = next_creator(**kwargs)
        if variable.graph is None:
            vars(variable.handle).setdefault("device", _current_device())
        return variable


@contextlib.contextmanager
def _eager_scope(spec: DeviceSpec | None) -> Iterator[None]:
    chosen = (
        HOST
        if spec is None
        else placement.resolve(DeviceSpec.from_string(_current_device()).make_merged_spec(spec))
    )
    with device_scope(eager_scopes, chosen):
        if chosen == HOST:
            yield
            return
        labeller = _Labeller()
        state.recorders += (labeller,)
        try:
            with variable_creator_scope(labeller.create):
                yield
        finally:
            state.recorders = tuple(each for each in state.recorders if each is not labeller)


def device(device_name: Any) -> contextlib.AbstractContextManager[None]:
    """Ask for a device for the ops of the `with` block. None ignores the enclosing requests.

    In a graph, a function from a node to a device name will also do.
    """
    spec = DeviceSpec.from_string(device_name) if isinstance(device_name, str) else device_name
    if state.graph is None:
        if callable(spec):
            raise RuntimeError("tf.device takes a function only in a graph.")
        return _eager_scope(spec)
    if spec is None:
        return state.graph.device(None)

    def merged(node: Any) -> str:
        chosen = spec(node) if callable(spec) else spec
        outer = (
            DeviceSpec.from_string(chosen or "") if not isinstance(chosen, DeviceSpec) else chosen
        )
        return (
            outer if callable(spec) else outer.make_merged_spec(DeviceSpec.from_string(node.device))
        ).to_string()

    return state.graph.device(merged)
