"""The specs that libraries derive theirs from, and the names under which files know those."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.shape import TensorShape, as_shape
from headrace._engine.core.sparse_tensor import SparseTensorSpec
from headrace._engine.core.tensor import TensorSpec
from headrace._engine.core.variable import Variable

_NAME_TO_TYPE_SPEC: dict[str, Any] = {}
_TYPE_SPEC_TO_NAME: dict[Any, str] = {}


class BatchableTypeSpec(TypeSpec):
    """A spec that defines `_batch` and `_unbatch`."""


class DenseSpec(TypeSpec):
    """The spec of something with one shape and dtype."""

    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self._shape, self._dtype, self._name = as_shape(shape), dtypes.as_dtype(dtype), name

    shape = property(lambda self: self._shape)
    dtype = property(lambda self: self._dtype)
    name = property(lambda self: self._name)

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self._name


class VariableSpec(DenseSpec):
    """Describes a variable that is an argument, or a component of a composite tensor."""

    _is_composite = False
    value_type = Variable

    def __init__(
        self, shape: Any, dtype: Any = dtypes.float32, trainable: bool = True, alias_id: Any = None
    ) -> None:
        super().__init__(shape, dtype)
        self.trainable, self.alias_id = trainable, alias_id

    @classmethod
    def from_value(cls, value: Any) -> VariableSpec:
        """The spec of a variable."""
        return cls(value.shape, value.dtype, value.trainable)

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, self._dtype, self.trainable, self.alias_id


class BoundedTensorSpec(TensorSpec):
    """A TensorSpec with inclusive limits, which broadcast to its shape."""

    def __init__(
        self, shape: Any, dtype: Any, minimum: Any, maximum: Any, name: str | None = None
    ) -> None:
        super().__init__(shape, dtype, name)
        limits = []
        for which, limit in (("minimum", minimum), ("maximum", maximum)):
            if limit is None:
                raise ValueError(f"`{which}` can not be None.")
            limits.append(np.array(limit, self.dtype.numpy))
            limits[-1].flags.writeable = False
            pairs = zip(limits[-1].shape[::-1], (self.shape.sizes or ())[::-1], strict=False)
            if any(own != size and not {own, size} & {1, None} for own, size in pairs):
                raise ValueError(f"`{which}` {limit} is not compatible with shape {self.shape}.")
        self.minimum, self.maximum = limits

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> BoundedTensorSpec:
        """A spec with the limits of another, or else those of its dtype."""
        dtype = dtypes.as_dtype(spec.dtype)
        limits = getattr(spec, "minimum", dtype.min), getattr(spec, "maximum", dtype.max)
        return cls(spec.shape, dtype, *limits, name or spec.name)

    def _serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.minimum, self.maximum, self.name

    @classmethod
    def _deserialize(cls, serialization: Any) -> TensorSpec:
        return (cls if len(serialization) == 5 else TensorSpec)(*serialization)

    def __eq__(self, other: Any) -> bool:
        return (
            type(self) is type(other)
            and (self.shape, self.dtype, self.name) == (other.shape, other.dtype, other.name)
            and np.allclose(self.minimum, other.minimum)
            and np.allclose(self.maximum, other.maximum)
        )

    def __hash__(self) -> int:
        return hash((TensorShape(self.shape).sizes, self.dtype))

    def __repr__(self) -> str:
        return (
            f"Bounded{super().__repr__()[:-1]}, minimum={self.minimum!r}, maximum={self.maximum!r})"
        )


def register(name: str) -> Callable[[Any], Any]:
    """Decorator that gives a class of specs a name for use in files."""

    def decorate(cls: Any) -> Any:
        if name in _NAME_TO_TYPE_SPEC or cls in _TYPE_SPEC_TO_NAME:
            raise ValueError(f"The name {name} or the class {cls.__name__} is already registered.")
        _NAME_TO_TYPE_SPEC[name], _TYPE_SPEC_TO_NAME[cls] = cls, name
        return cls

    return decorate


def get_name(cls: Any) -> str:
    """The registered name of a class of specs."""
    if cls not in _TYPE_SPEC_TO_NAME:
        raise ValueError(f"TypeSpec {cls.__name__} has not been registered.")
    return _TYPE_SPEC_TO_NAME[cls]


def lookup(name: str) -> Any:
    """The class of specs with this registered name."""
    if name not in _NAME_TO_TYPE_SPEC:
        raise ValueError(f"No TypeSpec has been registered with name {name!r}.")
    return _NAME_TO_TYPE_SPEC[name]


register("tf.TensorSpec")(TensorSpec)
register("tf.SparseTensorSpec")(SparseTensorSpec)
register("tf.BoundedTensorSpec")(BoundedTensorSpec)


def convert_variables_to_tensors(values: Any) -> Any:
    """A nest with each variable replaced by its value, inside composite tensors too."""

    def read(leaf: Any) -> Any:
        if isinstance(leaf, CompositeTensor):
            return leaf._convert_variables_to_tensors()
        return convert_to_tensor(leaf) if isinstance(leaf, Variable) else leaf

    return nest.map_structure(read, values)
