"""The types of functions and of what converts to a tensor."""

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


class TraceType:
    """The base class of what `__tf_tracing_type__` returns."""
