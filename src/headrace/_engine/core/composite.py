"""Values made of several tensors, and the static types that describe values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._engine.core.shape import TensorShape


class CompositeTensor:
    """A value that `nest`, functions and control flow can take apart into tensors."""

    _counts_as_tensor = False  # For `tf.is_tensor`: a sparse tensor does, a dataset does not.

    @property
    def _type_spec(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _type_spec.")

    def _convert_variables_to_tensors(self) -> Any:
        """This value with each variable among its components read. Few classes have any."""
        return self

    def _fetched_value(self, components: list[Any]) -> Any:
        """What `Session.run` returns for this value, given the arrays of its components."""
        raise TypeError(f"A Session cannot fetch a {type(self).__name__}.")

    def _fed_components(self, value: Any) -> list[tuple[Any, Any]]:
        """Each component tensor with its part of a value that is fed to a Session."""
        raise TypeError(f"A Session cannot be fed a {type(self).__name__}.")


class _NoCommonTypeError(Exception):
    pass


def _combine(a: Any, b: Any, strict: bool) -> Any:
    """Walk two serialized specs and keep what they share. With `strict`, check compatibility."""
    if isinstance(a, TensorShape) and isinstance(b, TensorShape):
        if strict and not a.is_compatible_with(b):
            raise _NoCommonTypeError
        return a.most_specific_compatible_shape(b)
    if type(a) is not type(b):
        raise _NoCommonTypeError
    if isinstance(a, TypeSpec):
        return a._deserialize(_combine(a._compared(), b._compared(), strict))
    if isinstance(a, (tuple, list)) and len(a) == len(b):
        items = [_combine(x, y, strict) for x, y in zip(a, b, strict=True)]
        return type(a)(*items) if hasattr(a, "_fields") else type(a)(items)
    if isinstance(a, dict) and a.keys() == b.keys():
        return {key: _combine(a[key], b[key], strict) for key in a}
    if _hashable(a) != _hashable(b):
        raise _NoCommonTypeError
    return a


def _hashable(value: Any) -> Any:
    if isinstance(value, (tuple, list)):
        return tuple(map(_hashable, value))
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, np.ndarray):
        return value.shape, tuple(value.ravel().tolist())
    return value


class TypeSpec:
    """The static type of a value.

    A subclass defines `value_type`, `_serialize` (its constructor's arguments),
    `_component_specs`, `_to_components` and `_from_components`.
    """

    _is_composite = True

    @property
    def value_type(self) -> Any:
        """The Python class of the values."""
        raise NotImplementedError(f"{type(self).__name__} must define value_type.")

    @property
    def _component_specs(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _component_specs.")

    def _serialize(self) -> tuple[Any, ...]:
        raise NotImplementedError(f"{type(self).__name__} must define _serialize.")

    def _to_components(self, value: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _to_components.")

    def _from_components(self, components: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _from_components.")

    @classmethod
    def _deserialize(cls, serialization: Any) -> Any:
        return cls(*serialization)

    def _compared(self) -> tuple[Any, ...]:
        """The part of the serialization that decides compatibility."""
        return self._serialize()

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value could have both types."""
        other = spec_or_value
        if not isinstance(other, TypeSpec):
            other = getattr(other, "_type_spec", None)
        try:
            _combine(self, other, strict=True)
        except _NoCommonTypeError:
            return False
        return True

    def most_specific_common_supertype(self, others: Iterable[Any]) -> Any:
        """The narrowest type that includes this one and all `others`, or None."""
        result = self
        try:
            for other in others:
                result = _combine(result, other, strict=False)
        except _NoCommonTypeError:
            return None
        return result

    def most_specific_compatible_type(self, other: Any) -> Any:
        """The narrowest type that includes both. Raises ValueError if there is none."""
        result = self.most_specific_common_supertype([other])
        if result is None:
            raise ValueError(f"No TypeSpec is compatible with both {self} and {other}.")
        return result

    def is_subtype_of(self, other: Any) -> bool:
        """Whether every value of this type has the type `other`."""
        common = self.most_specific_common_supertype([other])
        return common is not None and _hashable(common._compared()) == _hashable(other._compared())

    # TensorFlow Probability calls these two by their mangled names.
    @staticmethod
    def __is_compatible(a: Any, b: Any) -> bool:
        try:
            _combine(a, b, strict=True)
        except _NoCommonTypeError:
            return False
        return True

    __make_cmp_key = staticmethod(_hashable)

    def __eq__(self, other: Any) -> bool:
        same_class = type(self) is type(other)
        return same_class and _hashable(self._serialize()) == _hashable(other._serialize())

    def __hash__(self) -> int:
        return hash(_hashable(self._serialize()))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._deserialize, (self._serialize(),)

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self._serialize()!r}"
