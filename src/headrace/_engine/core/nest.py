"""Nested lists, tuples, dicts and composite tensors, taken apart and put together."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView, Sequence
from typing import Any

from headrace._engine.core.composite import CompositeTensor, TypeSpec

Path = tuple[Any, ...]
_LEAF, _SEQUENCE, _NAMED, _MAPPING, _ATTRS, _CUSTOM, _COMPOSITE, _SPEC = range(8)
_kinds: dict[type, int] = {}
_MAX_CACHED_TYPES = 1024  # The cache keeps classes alive, and programs can make them in a loop.


def _classify(cls: type) -> int:
    if issubclass(cls, (str, bytes, bytearray, memoryview)):
        return _LEAF
    if issubclass(cls, CompositeTensor):
        return _COMPOSITE
    if issubclass(cls, TypeSpec):
        return _SPEC if cls._is_composite else _LEAF
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _NAMED
    if issubclass(cls, Mapping):
        return _MAPPING
    if hasattr(cls, "__tf_flatten__"):
        return _CUSTOM
    if hasattr(cls, "__attrs_attrs__"):
        return _ATTRS
    return _SEQUENCE if issubclass(cls, (Sequence, MappingView)) else _LEAF


def _kind(value: Any, expand_composites: bool = False) -> int:
    kind = _kinds.get(type(value))
    if kind is None:
        if len(_kinds) > _MAX_CACHED_TYPES:
            _kinds.clear()
        kind = _kinds[type(value)] = _classify(type(value))
    return _LEAF if kind >= _COMPOSITE and not expand_composites else kind


def sorted_keys(mapping: Iterable[Any]) -> list[Any]:
    """Keys in order. Keys of mixed types sort by type name, then by value, or else by `repr`."""
    try:
        return sorted(mapping)
    except TypeError:
        try:
            return sorted(mapping, key=lambda key: (type(key).__name__, key))
        except TypeError as error:
            if any(type(key).__repr__ is object.__repr__ for key in mapping):  # It is an address.
                raise TypeError(f"nest only supports dicts with sortable keys: {error}.") from None
            return sorted(mapping, key=lambda key: (type(key).__name__, repr(key)))


def _children(value: Any, kind: int) -> Iterable[tuple[Any, Any]]:
    if kind == _SEQUENCE:
        return enumerate(value)
    if kind == _MAPPING:
        return [(key, value[key]) for key in sorted_keys(value)]
    if kind == _NAMED:
        return zip(value._fields, value, strict=True)
    if kind == _ATTRS:
        return [(field.name, getattr(value, field.name)) for field in value.__attrs_attrs__]
    if kind == _CUSTOM:
        return enumerate(value.__tf_flatten__()[1])
    if kind == _COMPOSITE:
        return [(type(value).__name__, value._type_spec._to_components(value))]
    return [(value.value_type.__name__, value._component_specs)]


def _rebuild(like: Any, kind: int, items: list[Any]) -> Any:
    cls = type(like)
    if kind == _SEQUENCE:
        return items if cls is list or isinstance(like, (range, MappingView)) else cls(items)
    if kind == _MAPPING:
        by_key = dict(zip(sorted_keys(like), items, strict=True))
        ordered = {key: by_key[key] for key in like}
        if isinstance(like, collections.defaultdict):
            return cls(like.default_factory, ordered)
        return ordered if cls is dict else cls(ordered)
    if kind in (_NAMED, _ATTRS):
        return cls(*items)
    if kind == _CUSTOM:
        return like.__tf_unflatten__(like.__tf_flatten__()[0], tuple(items))
    return (like._type_spec if kind == _COMPOSITE else like)._from_components(items[0])


def is_nested(seq: Any, expand_composites: bool = False) -> bool:
    """Whether `seq` is a structure, and not a leaf."""
    return _kind(seq, expand_composites) != _LEAF


def children(structure: Any, expand_composites: bool = False) -> list[tuple[Any, Any]]:
    """The keys and items one level down."""
    return list(_children(structure, _kind(structure, expand_composites)))


def sequence_like(structure: Any, items: Iterable[Any], expand_composites: bool = False) -> Any:
    """A structure like the given one, with other items one level down."""
    return _rebuild(structure, _kind(structure, expand_composites), list(items))


def _collect(value: Any, expand_composites: bool, leaves: list[Any]) -> None:
    kind = _kind(value, expand_composites)
    if kind == _LEAF:
        leaves.append(value)
    else:
        for _, child in _children(value, kind):
            _collect(child, expand_composites, leaves)


def flatten(structure: Any, expand_composites: bool = False) -> list[Any]:
    """List the leaves of a structure. Dicts are read in the order of their sorted keys."""
    leaves: list[Any] = []
    _collect(structure, expand_composites, leaves)
    return leaves


def _with_paths(value: Any, expand_composites: bool, path: Path) -> Iterator[tuple[Path, Any]]:
    kind = _kind(value, expand_composites)
    if kind == _LEAF:
        yield path, value
    else:
        for key, child in _children(value, kind):
            yield from _with_paths(child, expand_composites, (*path, key))


def flatten_with_tuple_paths(structure: Any, expand_composites: bool = False) -> list[Any]:
    """List each leaf after the tuple of keys that leads to it."""
    return list(_with_paths(structure, expand_composites, ()))


def _pack(like: Any, leaves: Iterator[Any], expand_composites: bool) -> Any:
    kind = _kind(like, expand_composites)
    if kind == _LEAF:
        return next(leaves)
    items = [_pack(child, leaves, expand_composites) for _, child in _children(like, kind)]
    return _rebuild(like, kind, items)


def pack_sequence_as(structure: Any, flat_sequence: Any, expand_composites: bool = False) -> Any:
    """Arrange a flat list like `structure`: the inverse of `flatten`."""
    if isinstance(flat_sequence, (str, bytes)) or not hasattr(flat_sequence, "__len__"):
        raise TypeError(f"flat_sequence must be a sequence, got {type(flat_sequence).__name__}.")
    count = len(flatten(structure, expand_composites))
    if count != len(flat_sequence):
        raise ValueError(
            f"Could not pack sequence. Structure had {count} atoms, but flat_sequence had "
            f"{len(flat_sequence)} items. Structure: {structure!r}."
        )
    return _pack(structure, iter(flat_sequence), expand_composites)


def _same_type(a: Any, b: Any, kind: int) -> bool:
    if kind == _NAMED and _kind(b) == _NAMED:
        return (type(a).__name__, a._fields) == (type(b).__name__, b._fields)
    if kind == _MAPPING or _kind(b) == _NAMED:
        return kind == _kind(b)
    # Subclasses count as their base: tracked lists and tuples are such.
    bases = (list, tuple) if kind == _SEQUENCE else ()
    return type(a) is type(b) or any(isinstance(a, t) and isinstance(b, t) for t in bases)


def _matched_children(a: Any, b: Any, check_types: bool, expand: bool) -> list[tuple[Any, Any]]:
    """Pair the items of two structures, of which the first is no leaf."""
    kind, other = _kind(a, expand), _kind(b, expand)
    problem = "The two structures don't have the same nested structure"
    if other == _LEAF:
        raise ValueError(f"{problem}: {a!r} is a structure, while {b!r} is not.")
    if kind >= _COMPOSITE or other >= _COMPOSITE:
        specs = [getattr(value, "_type_spec", value) for value in (a, b)]
        if type(specs[0]) is not type(specs[1]):
            raise (TypeError if check_types else ValueError)(f"{problem}: {a!r} and {b!r}.")
    elif check_types and not _same_type(a, b, kind):
        raise TypeError(f"{problem}: one has a {type(a).__name__}, the other a {type(b).__name__}.")
    left, right = list(_children(a, kind)), list(_children(b, other))
    if len(left) != len(right):
        raise ValueError(f"{problem}: lengths {len(left)} and {len(right)} in {a!r} and {b!r}.")
    if kind == other == _MAPPING and set(a) != set(b):
        raise ValueError(f"{problem}: the keys are {sorted_keys(a)} and {sorted_keys(b)}.")
    return [(x, y) for (_, x), (_, y) in zip(left, right, strict=True)]


def assert_same_structure(
    nest1: Any, nest2: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise ValueError if the nesting differs, and TypeError if the container types do."""
    if is_nested(nest1, expand_composites):
        for a, b in _matched_children(nest1, nest2, check_types, expand_composites):
            assert_same_structure(a, b, check_types, expand_composites)
    elif is_nested(nest2, expand_composites):
        _matched_children(nest2, nest1, check_types, expand_composites)


def map_structure(
    func: Callable[..., Any],
    *structure: Any,
    check_types: bool = True,
    expand_composites: bool = False,
) -> Any:
    """Apply `func` to the matching leaves of the structures, and nest the results alike."""
    if not callable(func):
        raise TypeError(f"func must be callable, got {func!r}.")
    if not structure:
        raise ValueError("Must provide at least one structure.")
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types, expand_composites)
    columns = zip(*[flatten(each, expand_composites) for each in structure], strict=True)
    return _pack(structure[0], iter([func(*leaves) for leaves in columns]), expand_composites)


def flatten_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[Any]:
    """List the parts of `input_tree` that stand where `shallow_tree` has leaves."""
    if not is_nested(shallow_tree, expand_composites):
        return [input_tree]
    if not is_nested(input_tree, expand_composites):
        raise TypeError(f"Expected a structure like {shallow_tree!r}, got {input_tree!r}.")
    pairs = _matched_children(shallow_tree, input_tree, check_types, expand_composites)
    return [part for a, b in pairs for part in flatten_up_to(a, b, check_types, expand_composites)]


def map_structure_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **options: bool
) -> Any:
    """Like `map_structure`, but only as deep as `shallow_tree` goes."""
    columns = zip(*[flatten_up_to(shallow_tree, each, **options) for each in inputs], strict=True)
    results = [func(*parts) for parts in columns]
    return _pack(shallow_tree, iter(results), options.get("expand_composites", False))
