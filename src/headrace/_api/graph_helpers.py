"""Small helpers for building and differentiating graphs."""

from __future__ import annotations

from typing import Any

from headrace._api.core import control_dependencies, group, identity, no_op
from headrace._engine.core.convert import convert_to_tensor, is_tensor
from headrace._engine.core.graph import Operation
from headrace._engine.core.scopes import op_scope
from headrace.compat.v1._graphs import NoGradient as no_gradient

__all__ = ["AggregationMethod", "no_gradient", "tuple"]


class AggregationMethod:
    """Hints for how `tf.gradients` sums. It always adds all terms at once."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def tuple(tensors: Any, control_inputs: Any = None, name: str | None = None) -> list[Any]:
    """The same values, each available only once all of them and `control_inputs` are."""
    with op_scope(name, "tuple"):
        items = [
            x if x is None or isinstance(x, Operation) or is_tensor(x) else convert_to_tensor(x)
            for x in tensors
        ]
        with control_dependencies([group(items, list(control_inputs or ()))]):
            return [
                None if x is None else no_op() if isinstance(x, Operation) else identity(x)
                for x in items
            ]
