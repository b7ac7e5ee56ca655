"""A file holds one copy of a distributed variable, so its functions must use only one."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.state import SAVING, override, state
from headrace._engine.core.tensor import Tensor
from headrace._engine.transforms.concrete_function import ConcreteFunction


def container_of(handle: Tensor) -> Any:
    """The distributed variable that has a copy with this handle, or None."""
    reference = getattr(handle, "_distributed_container", None)
    return reference and reference()


def _is_distributed(concrete: ConcreteFunction) -> bool:
    variables = [id(v) for v in map(container_of, concrete.captured_inputs) if v is not None]
    pending, exchanges = [concrete.function], False
    while pending and not exchanges:
        nodes = pending.pop().nodes
        exchanges = any(node.type.startswith("_Replica") for node in nodes)
        pending += [function for node in nodes for function in node.functions()]
    return exchanges or len(set(variables)) < len(variables)


def for_one_copy(concrete: ConcreteFunction) -> ConcreteFunction:
    """The trace itself, or if it reaches several replicas, a new one that does not."""
    if _is_distributed(concrete) and concrete.traced_again is not None:
        with override(state, trace_context=SAVING):
            concrete = concrete.traced_again()
    if _is_distributed(concrete):
        raise ValueError(
            f"{concrete} runs several replicas, and so cannot be saved. Save the function that "
            "strategy.run is given, not one that calls strategy.run."
        )
    return concrete
