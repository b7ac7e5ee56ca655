"""Decides which calls of a `tf.function` can share a trace."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.state import state
from headrace._engine.core.tensor import EagerTensor, Tensor, TensorSpec
from headrace._engine.core.variable import Variable

_BY_VALUE = (type(None), bool, int, str, bytes)


def with_arrays_converted(structure: Any) -> Any:
    """NumPy arguments count as tensors."""
    if not any(isinstance(leaf, (np.ndarray, np.generic)) for leaf in nest.flatten(structure)):
        return structure
    return nest.map_structure(
        lambda x: convert_to_tensor(x) if isinstance(x, (np.ndarray, np.generic)) else x, structure
    )


def specs_of(structure: Any) -> Any:
    """Replace the tensors and composite tensors in a structure by their types."""
    if not any(isinstance(leaf, (Tensor, CompositeTensor)) for leaf in nest.flatten(structure)):
        return structure
    return nest.map_structure(_spec_of, structure)


def _spec_of(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        spec = TensorSpec(leaf.shape, leaf.dtype)
        if leaf.contents is not None:
            spec.contents = leaf.contents  # type: ignore[attr-defined]
        return spec
    return leaf._type_spec if is_taken_apart(leaf) else leaf


def is_taken_apart(value: Any) -> bool:
    """Whether this is a composite tensor without variables. One that has any counts by identity."""
    return isinstance(value, CompositeTensor) and not any(
        isinstance(leaf, Variable) for leaf in nest.flatten(value, expand_composites=True)
    )


class _Declared(NamedTuple):
    """The part of a key that an argument's `__tf_tracing_type__` gave."""

    type: Any


def declared_type(value: Any) -> Any:
    """The TraceType that a plain object declares for itself, or None."""
    is_plain = not isinstance(value, (Variable, CompositeTensor))
    if not (is_plain and hasattr(type(value), "__tf_tracing_type__")):
        return None
    declared = value.__tf_tracing_type__(None)
    if declared.to_tensors(value):
        raise NotImplementedError(
            f"The TraceType of {type(value).__name__} passes tensors, which is not supported. "
            "Make the class an ExtensionType, or define __tf_flatten__ and __tf_unflatten__."
        )
    return declared


def has_declared_types(key: Any) -> bool:
    """Whether `is_subtype` could match this key with one that it does not equal."""
    return type(key) is _Declared or (type(key) is tuple and any(map(has_declared_types, key)))


def is_subtype(key: Any, other: Any) -> bool:
    """Whether a call with one key may use the trace of another."""
    if type(key) is type(other) is _Declared:
        return type(key.type) is type(other.type) and key.type.is_subtype_of(other.type)
    if type(key) is type(other) is tuple:
        return len(key) == len(other) and all(map(is_subtype, key, other))
    return type(key) is type(other) and key == other


def trace_key(value: Any, watch: Callable[[Any], object]) -> Any:
    """A hashable summary of an argument. `watch` gets each object that counts by its identity."""
    cls = type(value)
    if cls is EagerTensor and value.contents is None:
        return value.dtype, value._value.shape
    if cls in _BY_VALUE:
        return cls, value
    if cls is float:
        return cls, repr(value)  # NaN must equal itself, and -0.0 must differ from 0.0.
    if isinstance(value, TensorSpec) and value.name is not None:
        return value, value.name  # The name becomes that of an input.
    if isinstance(value, (Tensor, TensorSpec)):
        contents = getattr(value, "contents", None)
        return (value.dtype, value.shape.sizes, contents)[: 2 if contents is None else 3]
    if isinstance(value, TypeSpec) or is_taken_apart(value):
        return getattr(value, "_type_spec", value)
    if nest.is_nested(value):
        items = [(key, trace_key(item, watch)) for key, item in nest.children(value)]
        extra = value.__tf_flatten__()[0] if hasattr(value, "__tf_flatten__") else None
        return cls, tuple(items), extra
    if (declared := declared_type(value)) is not None:
        return _Declared(declared)
    if hasattr(value, "__tf_tensor__") or cls.__eq__ is object.__eq__ or cls.__hash__ is None:
        if isinstance(value, set):
            return cls, frozenset(value)
        watch(value)
        return cls, id(value)
    return cls, value


def plain_call(args: tuple[Any, ...]) -> tuple[Any, list[Tensor]]:
    """A quick key, and the tensors, of an eager call with only tensors and constants.

    They may be in plain tuples, lists and dicts. The key is None for any other call.
    """
    if state.graph is not None:
        return None, []
    key: list[Any] = [state.trace_context]
    tensors: list[Tensor] = []
    return (tuple(key), tensors) if _summarize(args, key, tensors) else (None, [])


def _summarize(items: Any, key: list[Any], tensors: list[Tensor]) -> bool:
    for item in items:
        cls = type(item)
        if cls is EagerTensor and item.contents is None:
            key += item.dtype.name, item._value.shape
            tensors.append(item)
        elif cls in _BY_VALUE:
            key += cls, item
        elif cls is tuple or cls is list:
            key += cls, len(item)
            if not _summarize(item, key, tensors):
                return False
        elif cls is dict and all(type(name) is str for name in item):
            names = tuple(sorted(item))
            key += cls, names
            if not _summarize(map(item.get, names), key, tensors):
                return False
        else:
            return False
    return True


def on_death(value: Any, callback: Callable[[], object]) -> Any:
    """Call back when an object dies. One that cannot be watched is kept alive by the result."""
    try:
        return weakref.ref(value, lambda _: callback())
    except TypeError:
        return value


class _Weak(weakref.ref[Any]):
    """Stands for an argument, and unlike a reference that the user passed, is followed."""


def weakened(structure: Any, objects: Sequence[Any]) -> Callable[[], Any]:
    """A way to get a structure back that does not keep `objects` alive. Dead ones become None."""
    ids = {id(each) for each in objects if type(each).__weakrefoffset__}
    if ids.isdisjoint(map(id, nest.flatten(structure))):
        return lambda: structure
    weak = nest.map_structure(lambda x: _Weak(x) if id(x) in ids else x, structure)
    return lambda: nest.map_structure(lambda x: x() if type(x) is _Weak else x, weak)


def generalized(old: Any, new: Any) -> Any:
    """Specs that fit both calls, or None if they differ in more than their shapes."""
    try:
        nest.assert_same_structure(old, new)
    except (TypeError, ValueError):
        return None
    leaves = []
    for a, b in zip(nest.flatten(old), nest.flatten(new), strict=True):
        if isinstance(a, TypeSpec):
            b = a.most_specific_common_supertype([b])
            if b is None:
                return None
        elif trace_key(a, id) != trace_key(b, id):
            return None
        leaves.append(b)
    return nest.pack_sequence_as(new, leaves)
