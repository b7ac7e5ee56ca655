"""The types of functions and of what converts to a tensor."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.operators import TensorValued
from headrace._engine.transforms.concrete_function import ConcreteFunction
from headrace._engine.transforms.polymorphic_function import PolymorphicFunction

__all__ = ["ConcreteFunction", "GenericFunction", "PolymorphicFunction", "TensorLike", "TraceType"]

GenericFunction = PolymorphicFunction
TensorLike = (
    TensorValued
    | int
    | float
    | bool
    | str
    | bytes
    | complex
    | tuple
    | list
    | np.ndarray
    | np.generic
)


class TraceType(abc.ABC):
    """What `__tf_tracing_type__` returns. Arguments of equal types share a trace."""

    @abc.abstractmethod
    def is_subtype_of(self, other: Any) -> bool:
        """Whether a value of this type may use a trace that was made for `other`."""

    @abc.abstractmethod
    def most_specific_common_supertype(self, others: Sequence[Any]) -> Any:
        """The narrowest type that includes this one and all `others`, or None."""

    @abc.abstractmethod
    def placeholder_value(self, placeholder_context: Any) -> Any:
        """What the function gets for the argument while it is traced."""

    def to_tensors(self, value: Any) -> list[Any]:
        """The tensors that a value passes to the trace. A type that has any is refused."""
        return []
