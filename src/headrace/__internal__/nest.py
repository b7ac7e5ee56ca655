"""Functions of nests beyond the public ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.nest import flatten_up_to, map_structure_up_to, sequence_like

__all__ = [
    "flatten_up_to", "get_traverse_shallow_structure", "is_attrs", "is_mapping", "list_to_tuple",
    "map_structure_up_to", "sequence_like", "yield_flat_paths",
]  # fmt: skip

_sequence_like = sequence_like


def is_attrs(obj: Any) -> bool:
    """Whether `obj` is an instance of a class made by `attrs`."""
    return hasattr(type(obj), "__attrs_attrs__")


def is_mapping(obj: Any) -> bool:
    """Whether `obj` is a dict or another mapping."""
    return isinstance(obj, Mapping)


def is_namedtuple(instance: Any, strict: bool = False) -> bool:
    """Whether this is a named tuple. With `strict`, its class must derive directly from tuple."""
    is_named = isinstance(instance, tuple) and hasattr(instance, "_fields")
    return is_named and (not strict or type(instance).__base__ is tuple)


_is_namedtuple = is_namedtuple


def _yield_sorted_items(iterable: Any) -> Iterator[tuple[Any, Any]]:
    return iter(nest.children(iterable, expand_composites=True))


def _yield_value(iterable: Any) -> Iterator[Any]:
    return (item for _, item in _yield_sorted_items(iterable))


def list_to_tuple(structure: Any) -> Any:
    """The same structure with a tuple in place of each list."""
    if not nest.is_nested(structure):
        return structure
    items = map(list_to_tuple, _yield_value(structure))
    return tuple(items) if isinstance(structure, list) else sequence_like(structure, items)


def yield_flat_paths(nest: Any, expand_composites: bool = False) -> Iterator[tuple[Any, ...]]:
    """The tuple of keys that leads to each leaf."""
    return (path for path, _ in flatten_with_tuple_paths_up_to(nest, nest, True, expand_composites))


def flatten_with_joined_string_paths(
    structure: Any, separator: str = "/", expand_composites: bool = False
) -> list[tuple[str, Any]]:
    """Each leaf after its path as text."""
    pairs = nest.flatten_with_tuple_paths(structure, expand_composites)
    return [(separator.join(map(str, path)), leaf) for path, leaf in pairs]


def flatten_with_tuple_paths_up_to(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> list[tuple[Any, Any]]:
    """Like `flatten_up_to`, with each part after its path."""
    paths = [path for path, _ in nest.flatten_with_tuple_paths(shallow_tree, expand_composites)]
    parts = flatten_up_to(shallow_tree, input_tree, check_types, expand_composites)
    return list(zip(paths, parts, strict=True))


def assert_shallow_structure(
    shallow_tree: Any, input_tree: Any, check_types: bool = True, expand_composites: bool = False
) -> None:
    """Raise unless `input_tree` is nested like `shallow_tree`, as deep as that goes."""
    flatten_up_to(shallow_tree, input_tree, check_types, expand_composites)


def map_structure_with_tuple_paths_up_to(
    shallow_tree: Any, func: Callable[..., Any], *inputs: Any, **options: bool
) -> Any:
    """Like `map_structure_up_to`, but `func` gets the path first."""
    paths = yield_flat_paths(shallow_tree, options.get("expand_composites", False))
    return map_structure_up_to(
        shallow_tree, lambda *parts: func(next(paths), *parts), *inputs, **options
    )


def map_structure_with_tuple_paths(
    func: Callable[..., Any], *structure: Any, **options: Any
) -> Any:
    """Like `map_structure`, but `func` gets the path first."""
    return map_structure_with_tuple_paths_up_to(structure[0], func, *structure, **options)


def map_structure_with_paths(func: Callable[..., Any], *structure: Any, **options: Any) -> Any:
    """Like `map_structure`, but `func` gets the path as text first."""
    return map_structure_with_tuple_paths(
        lambda path, *parts: func("/".join(map(str, path)), *parts), *structure, **options
    )


def get_traverse_shallow_structure(
    traverse_fn: Callable[[Any], Any], structure: Any, expand_composites: bool = False
) -> Any:
    """The top of a structure, as deep as `traverse_fn` allows by a bool, or by one per item."""
    verdict = traverse_fn(structure)
    if not nest.is_nested(structure, expand_composites):
        if not isinstance(verdict, bool):
            raise TypeError(f"traverse_fn returned {verdict!r} for the leaf {structure!r}.")
        return verdict
    if verdict is False:
        return False
    items = list(_yield_value(structure))
    if verdict is not True:
        assert_shallow_structure(verdict, structure, expand_composites=expand_composites)
    flags = [True] * len(items) if verdict is True else list(_yield_value(verdict))
    if not all(isinstance(flag, bool) for flag in flags):
        raise TypeError(f"traverse_fn must return a bool, or one for each item. Got {verdict!r}.")
    parts = [
        flag and get_traverse_shallow_structure(traverse_fn, item, expand_composites)
        for flag, item in zip(flags, items, strict=True)
    ]
    return sequence_like(structure, parts, expand_composites)
