"""Iterators over datasets, eager and traced."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors, nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import constant_of
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import without_our_frames
from headrace._engine.core.resources import box
from headrace._engine.core.state import state
from headrace._engine.core.tensor import EagerTensor, Tensor, TensorSpec
from headrace._engine.core.trackable import Trackable
from headrace._engine.ops.optionals import OptionalValue
from headrace.data import _structure
from headrace.data._optional import Optional

__all__ = ["Iterator", "IteratorSpec", "NumpyIterator"]

_POSITION = "POSITION"  # Not TensorFlow's name, because it is not TensorFlow's format.


def _packer(spec: Any) -> Callable[[Any], Any]:
    """A quick function from the arrays of an element to the element."""
    if isinstance(spec, TensorSpec):
        return lambda arrays: EagerTensor(arrays[0], spec.dtype)
    types = [each.dtype for each in _structure.flat_specs(spec)]
    if type(spec) is tuple and all(isinstance(each, TensorSpec) for each in spec):
        return lambda arrays: tuple(map(EagerTensor, arrays, types))
    if all(isinstance(each, TensorSpec) for each in nest.flatten(spec)):
        return lambda arrays: nest.pack_sequence_as(spec, [*map(EagerTensor, arrays, types)])
    return lambda arrays: _structure.from_tensors(spec, [*map(EagerTensor, arrays, types)])


class _ReadOptional(Optional):
    """The optional of an eager iterator. Keras asks for one at each step, so it runs no ops."""

    def __init__(self, arrays: Any, element_spec: Any, pack: Callable[[Any], Any]) -> None:
        self._arrays, self._element_spec, self._pack = arrays, element_spec, pack

    @functools.cached_property
    def _variant(self) -> Tensor:  # type: ignore[override]
        types = [each.dtype for each in _structure.flat_specs(self._element_spec)]
        return EagerTensor(box(OptionalValue(self._arrays, types)), dtypes.variant)

    def has_value(self, name: str | None = None) -> Tensor:
        return constant_of(np.array(self._arrays is not None), dtypes.bool, name)

    def get_value(self, name: str | None = None) -> Any:
        if self._arrays is None or state.graph is not None:
            return super().get_value(name)
        return self._pack(self._arrays)


class HandleIterator(Trackable):
    """What the iterators of TensorFlow 1 and 2 share: a resource that gives elements."""

    _iterator_resource: Tensor
    element_spec: Any
    _state_policy: Any = None

    def _serialize_to_tensors(self) -> dict[str, Any]:
        policy = getattr(self._state_policy, "name", self._state_policy) or ""
        is_lenient = policy.lower() in ("warn", "ignore")
        return {_POSITION: raw._IteratorPosition(self._iterator_resource, is_lenient=is_lenient)}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        return raw._ResumeIterator(self._iterator_resource, restored_tensors[_POSITION])

    def get_next(self, name: str | None = None) -> Any:
        """The next element. OutOfRangeError is raised at the end."""
        attrs = _structure.flat_attrs(self.element_spec)
        tensors = raw.IteratorGetNext(self._iterator_resource, **attrs, name=name)
        return _structure.from_tensors(self.element_spec, tensors)

    def get_next_as_optional(self) -> Optional:
        """The next element as an Optional, which is empty at the end."""
        attrs = _structure.flat_attrs(self.element_spec)
        variant = raw.IteratorGetNextAsOptional(self._iterator_resource, **attrs)
        return Optional(variant, self.element_spec)


class Iterator(HandleIterator, CompositeTensor):
    """A position in a dataset. Dropping it stops its threads and closes its files."""

    def __init__(self, resource: Tensor, element_spec: Any) -> None:
        self._iterator_resource, self.element_spec = resource, element_spec

    @functools.cached_property
    def _pack(self) -> Callable[[Any], Any]:
        return _packer(self.element_spec)

    @classmethod
    def _over(cls, dataset: Any) -> Iterator:
        resource = raw.AnonymousIteratorV3(**_structure.flat_attrs(dataset.element_spec))
        raw.MakeIterator(dataset._variant_tensor, resource)
        iterator = cls(resource, dataset.element_spec)
        if dataset._options is not None:
            iterator._state_policy = dataset._options.experimental_external_state_policy
        return iterator

    def __iter__(self) -> Iterator:
        return self

    def _next_arrays(self) -> Any:
        try:
            return value_of(self._iterator_resource).item().next()
        except errors.OpError as error:
            raise without_our_frames(error) from error.__cause__

    def get_next_as_optional(self) -> Optional:
        """The next element as an Optional, which is empty at the end."""
        if state.graph is not None:
            return super().get_next_as_optional()
        return _ReadOptional(self._next_arrays(), self.element_spec, self._pack)

    def __next__(self) -> Any:
        if state.graph is not None:
            return self.get_next()
        arrays = self._next_arrays()
        if arrays is None:
            raise StopIteration
        return self._pack(arrays)

    next = __next__

    def _traced_iterator(self) -> Callable[[], Any]:
        def advance() -> Any:
            optional = self.get_next_as_optional()
            return optional.has_value(), optional.get_value

        return advance

    @property
    def _type_spec(self) -> IteratorSpec:
        return IteratorSpec(self.element_spec)


class IteratorSpec(TypeSpec):
    """The static type of an Iterator."""

    value_type = Iterator

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @staticmethod
    def from_value(value: Iterator) -> IteratorSpec:
        """The type of an iterator."""
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self._element_spec,)

    @property
    def _component_specs(self) -> tuple[TensorSpec]:
        return (TensorSpec([], dtypes.resource),)

    def _to_components(self, value: Iterator) -> tuple[Tensor]:
        return (value._iterator_resource,)

    def _from_components(self, components: Any) -> Iterator:
        return Iterator(components[0], self._element_spec)


def _to_numpy(value: Any) -> Any:
    if hasattr(value, "numpy") or value is None:
        return value if value is None else value.numpy()
    parts = [part.numpy() for part in nest.flatten(value, expand_composites=True)]
    return value._fetched_value(parts)


class NumpyIterator(Trackable):
    """Gives the elements of a dataset with NumPy arrays in place of tensors."""

    def __init__(self, dataset: Any) -> None:
        self._iterator = iter(dataset)

    def __iter__(self) -> NumpyIterator:
        return self

    def __next__(self) -> Any:
        return nest.map_structure(_to_numpy, next(self._iterator))

    next = __next__

    def save(self) -> Tensor:
        """The position, for `restore`."""
        return self._serialize_to_tensors()[_POSITION]

    def restore(self, state: Any) -> None:
        """Go to a position that `save` gave."""
        self._restore_from_tensors({_POSITION: state})

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return self._iterator._serialize_to_tensors()

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        return self._iterator._restore_from_tensors(restored_tensors)
