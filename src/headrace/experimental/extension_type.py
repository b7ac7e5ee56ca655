"""Composite tensors that a program declares as a class with annotated fields."""

from __future__ import annotations

import collections.abc
import functools
import inspect
import types
import typing
from collections.abc import Callable
from typing import Any, ClassVar

from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.specs import register
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.transforms.vectorize.composites import batching_of, flat_specs

__all__ = ["as_dict"]

_CONVERTERS: dict[Any, Any] = {
    Tensor: convert_to_tensor,
    TensorShape: TensorShape,
    dtypes.DType: dtypes.as_dtype,
}


def _checked(value: Any, kind: Any, name: str, of_spec: bool) -> Any:
    """A field's value as its annotation asks. A spec holds specs in place of tensors."""
    origin, options = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        for option in sorted(options, key=lambda option: option is Tensor):
            try:
                return _checked(value, option, name, of_spec)
            except TypeError:
                continue
    elif origin is tuple and isinstance(value, (list, tuple)):
        kinds = options[:1] * len(value) if options[1:] == (...,) else options
        if len(kinds) == len(value):
            return tuple(_checked(*pair, name, of_spec) for pair in zip(value, kinds, strict=True))
    elif origin in (dict, collections.abc.Mapping) and isinstance(value, collections.abc.Mapping):
        return {key: _checked(item, options[1], name, of_spec) for key, item in value.items()}
    elif origin is None and of_spec and issubclass(kind, (Tensor, CompositeTensor)):
        if isinstance(value, TypeSpec) and issubclass(value.value_type, kind):
            return value
    elif origin is None and kind in _CONVERTERS:
        try:
            return _CONVERTERS[kind](value)
        except (TypeError, ValueError):
            pass
    elif origin is None and isinstance(value, kind):
        return value
    wanted, given = getattr(kind, "__name__", kind), type(value).__name__
    raise TypeError(f"{name}: expected {wanted!r}, got {given!r}")


@functools.cache
def _kinds(cls: Any) -> dict[str, Any]:
    """The annotation of each field. They are resolved late, as one may name its own class."""
    hints = typing.get_type_hints(cls, localns={cls.__name__: cls})
    return {name: hints[name] for name in cls._fields}


def _is_dynamic(leaf: Any) -> bool:
    return isinstance(leaf, (Tensor, CompositeTensor, TypeSpec))


class _Record:
    """Fields that are checked when the constructor ends, and cannot change afterwards."""

    _fields: ClassVar[tuple[str, ...]] = ()
    _signature: ClassVar[inspect.Signature]
    _is_open = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        call = self._signature.bind(*args, **kwargs)
        call.apply_defaults()
        vars(self).update(call.arguments)

    def __validate__(self) -> None:
        """Subclasses check here what the annotations cannot say."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (self._is_open and name in self._fields):
            raise AttributeError(
                f"Cannot mutate attribute `{name}` outside the custom constructor of ExtensionType."
            )
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"Cannot mutate attribute `{name}` of an ExtensionType.")

    @classmethod
    def _of(cls, fields: Any) -> Any:
        """An instance with these fields, made without the constructor."""
        record = object.__new__(cls)
        vars(record).update(fields)
        return record

    def _items(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields}

    def _mapped(self, function: Callable[[Any], Any]) -> dict[str, Any]:
        """The fields, with a function applied to each tensor or spec in them."""
        return nest.map_structure(lambda x: function(x) if _is_dynamic(x) else x, self._items())

    def _dynamic(self) -> list[Any]:
        return [x for x in nest.flatten([*self._items().values()]) if _is_dynamic(x)]

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._items().items())
        return f"{type(self).__qualname__}({fields})"


def _sealing(constructor: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(constructor)
    def sealing(self: Any, *args: Any, **kwargs: Any) -> None:
        if self._is_open:  # A subclass's constructor has called its base's.
            return constructor(self, *args, **kwargs)
        vars(self)["_is_open"] = True
        constructor(self, *args, **kwargs)
        del vars(self)["_is_open"]
        of_spec = isinstance(self, TypeSpec)
        declared: Any = self.value_type if of_spec else type(self)
        for name, kind in _kinds(declared).items():
            if not hasattr(self, name):
                raise ValueError(f"The constructor did not set the field {name!r}.")
            vars(self)[name] = _checked(getattr(self, name), kind, name, of_spec)
        return self.__validate__()

    return sealing


class ExtensionTypeSpec(_Record, TypeSpec):
    """The type of an ExtensionType's values. Each such class has its own, as `Spec`."""

    value_type: ClassVar[Any]

    @classmethod
    def from_value(cls, value: Any) -> Any:
        """The spec of a value."""
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return tuple(self._items().items())

    @classmethod
    def _deserialize(cls, serialization: Any) -> Any:
        return cls._of(serialization)

    @property
    def _component_specs(self) -> tuple[Any, ...]:
        return tuple(self._dynamic())

    def _to_components(self, value: Any) -> tuple[Any, ...]:
        return tuple(value._dynamic())

    def _from_components(self, components: Any) -> Any:
        fields, remaining = [*self._items().values()], iter(components)
        leaves = [next(remaining) if _is_dynamic(x) else x for x in nest.flatten(fields)]
        values = nest.pack_sequence_as(fields, leaves)
        return self.value_type._of(zip(self._fields, values, strict=True))


class _BatchableSpec(ExtensionTypeSpec):
    def _batch(self, batch_size: int | None) -> Any:
        return self._of(self._mapped(lambda spec: spec._batch(batch_size)))

    def _unbatch(self) -> Any:
        return self._of(self._mapped(lambda spec: spec._unbatch()))

    @property
    def _flat_tensor_specs(self) -> list[TensorSpec]:
        return [each for spec in self._dynamic() for each in flat_specs(spec)]

    def _encoded(self, method: str, value: Any) -> list[Tensor]:
        return nest.flatten([
            part if isinstance(part, Tensor) else getattr(batching_of(spec), method)(part)
            for spec, part in zip(self._dynamic(), value._dynamic(), strict=True)
        ])  # fmt: skip

    _to_tensor_list = functools.partialmethod(_encoded, "_to_tensor_list")
    _to_batched_tensor_list = functools.partialmethod(_encoded, "_to_batched_tensor_list")

    def _from_compatible_tensor_list(self, tensors: list[Tensor]) -> Any:
        remaining, parts = iter(tensors), []
        for spec in self._dynamic():
            own = [next(remaining) for _ in flat_specs(spec)]
            is_dense = isinstance(spec, TensorSpec)
            parts.append(
                own[0] if is_dense else batching_of(spec)._from_compatible_tensor_list(own)
            )
        return self._from_components(parts)


class ExtensionType(_Record, CompositeTensor):
    """Base of immutable classes whose annotated fields hold tensors and static values.

    Their values pass through `tf.function`, control flow, `tf.nest` and datasets.
    """

    Spec: ClassVar[Any] = ExtensionTypeSpec

    def __init_subclass__(cls) -> None:
        own = [k for k, v in inspect.get_annotations(cls).items() if "ClassVar" not in str(v)]
        cls._fields = tuple(dict.fromkeys([*cls._fields, *own]))
        parameter = inspect.Parameter
        parameters: list[inspect.Parameter] = []
        kind: Any = parameter.POSITIONAL_OR_KEYWORD
        for name in cls._fields:
            default = getattr(cls, name, parameter.empty)
            if default is parameter.empty and any(p.default is not default for p in parameters):
                kind = parameter.KEYWORD_ONLY  # It has no default, but follows one that has.
            parameters.append(parameter(name, kind, default=default))
        cls._signature = inspect.Signature(parameters)
        cls.__init__ = _sealing(vars(cls).get("__init__", _Record.__init__))  # type: ignore[method-assign]

        inherited = next(base.Spec for base in cls.__mro__[1:] if issubclass(base, ExtensionType))
        custom = vars(cls).get("Spec", inherited)
        members = {
            "__init__": _sealing(vars(custom).get("__init__", _Record.__init__)),
            "__module__": cls.__module__,
            "__qualname__": f"{cls.__qualname__}.Spec",
            "_fields": cls._fields,
            "_signature": cls._signature,
            "value_type": cls,
        }
        cls.Spec = type(
            "Spec", (custom,) if issubclass(custom, inherited) else (custom, inherited), members
        )
        if "__name__" in vars(cls):
            register(f"{vars(cls)['__name__']}.Spec")(cls.Spec)

    @property
    def _type_spec(self) -> Any:
        return self.Spec._of(self._mapped(lambda value: value._type_spec))

    def __eq__(self, other: Any) -> Any:
        if type(self) is not type(other) or not self._type_spec.is_compatible_with(other):
            return False
        same = []
        for a, b in zip(nest.flatten(self, True), nest.flatten(other, True), strict=True):
            for x, y in ((raw.Shape(a), raw.Shape(b)), (a, b)):
                same.append(raw.Reshape(raw.Equal(x, y, incompatible_shape_error=False), [-1]))
        return raw.All(raw.ConcatV2(same, 0), 0) if same else True

    def __ne__(self, other: Any) -> Any:
        same = self == other
        return not same if isinstance(same, bool) else ~same


class BatchableExtensionType(ExtensionType):
    """An ExtensionType that datasets and `map_fn` can batch and unbatch, field by field."""

    Spec: ClassVar[Any] = _BatchableSpec


def as_dict(value: ExtensionType) -> dict[str, Any]:
    """The fields of a value, by name."""
    return value._items()
