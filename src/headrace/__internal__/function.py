"""The class of what `tf.function` returns."""

from __future__ import annotations

from typing import Any

from headrace._engine.transforms.polymorphic_function import PolymorphicFunction, function

__all__ = ["Function"]


class _AnyFunction(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, PolymorphicFunction)

    def __call__(cls, python_function: Any, name: str, **options: Any) -> Any:
        result = function(python_function, **options)
        result._name = name
        return result


class Function(metaclass=_AnyFunction):
    """Every `tf.function` is an instance. Calling the class makes one with a given name."""
