"""The table of rules that turn ops into JAX operations.

    @lowers("Tile", static=(1,))
    def _tile(x: Value, multiples: np.ndarray) -> Value:
        return jnp.tile(x, multiples.tolist())

A rule takes inputs and attributes as a NumPy kernel does. A value is an ndarray if it is known
while compiling, and else a JAX tracer. Results are cast to the declared dtypes. A rule raises
NotImplementedError with the reason for a case that it cannot compile, and ValueError for inputs
that are wrong.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from headrace._engine.backends.xla import lowerings
from headrace._engine.core.registry import Rule

_F = TypeVar("_F", bound=Callable[..., Any])
Value = Any


class Lowering(NamedTuple):
    """A rule, and the positions in the op's signature of the inputs that it gets as ndarrays."""

    rule: Rule
    static: tuple[int, ...]
    takes_objects: bool  # Whether it can be given strings, handles and lists.


class NeedsValues(NotImplementedError):
    """A rule cannot go on unless these are known. If they follow from arguments, they will be."""

    def __init__(self, reason: str, values: Sequence[Value]) -> None:
        super().__init__(reason)
        self.values = values


_LOWERINGS: dict[str, Lowering] = {}


def lowers(*op_types: str, static: Sequence[int] = (), objects: bool = False) -> Callable[[_F], _F]:
    """Register the rule for some ops. It gets only numbers, unless it takes `objects` too."""

    def register(rule: _F) -> _F:
        for op_type in op_types:
            if op_type in _LOWERINGS:
                raise ValueError(f"{op_type} already has an XLA lowering.")
            _LOWERINGS[op_type] = Lowering(Rule(rule), tuple(static), objects)
        return rule

    return register


lowers_objects = functools.partial(lowers, objects=True)


def is_known(value: Value) -> bool:
    """Whether a value is known while compiling."""
    return isinstance(value, np.ndarray)


def known(value: Value, what: str = "an input") -> np.ndarray:
    """An input of the op as an ndarray, for a rule that needs that only in some cases."""
    if not is_known(value):
        raise NeedsValues(f"{what} must be known while compiling.", [value])
    return value


@functools.cache
def all_lowerings() -> dict[str, Lowering]:
    """Every rule, by op type."""
    for module in pkgutil.iter_modules(lowerings.__path__):
        importlib.import_module(f"{lowerings.__name__}.{module.name}")
    return _LOWERINGS


def find_lowering(op_type: str) -> Lowering | None:
    """The rule for an op, if it has one."""
    return all_lowerings().get(op_type)
