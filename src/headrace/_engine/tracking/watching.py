"""Lists and dicts for which a checkpoint has further items.

A built-in container cannot report changes, so a subclass takes its place in the object graph. That
forwards every call to the original, which other code may still hold, and restores what is new.
"""

from __future__ import annotations

import collections
from typing import Any

from headrace._engine.core.trackable import AWAITED, Trackable
from headrace._engine.tracking.containers import container_children

_SHARED = (
    "__contains__ __delitem__ __eq__ __getitem__ __iter__ __len__ __ne__ __repr__ "
    "__reversed__ __setitem__ clear copy pop"
)
_OF_LISTS = "__add__ __iadd__ __imul__ __mul__ append count extend index insert remove reverse sort"
_OF_DICTS = "__ior__ __or__ get items keys popitem setdefault update values"


class _Watched(Trackable):
    _original: Any = None  # None in a copy made by calling the class, which is an ordinary one.
    _base: Any

    def _catch_up(self: Any) -> None:
        self._base.clear(self)  # C code reads our own items, so they mirror the original's.
        if self._base is list:
            self._base.extend(self, self._original)
        else:
            for key, item in self._original.items():
                self._base.__setitem__(self, key, item)
        for name, child in self._arrivals().items():
            self._handle_deferred_dependencies(name, child)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self._base, (self._base(self),)

    def _arrivals(self) -> dict[str, Any]:
        awaited = vars(self).get(AWAITED)
        children = container_children(self._original) if awaited else {}
        return {name: child for name, child in children.items() if name in (awaited or ())}

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        if self._original is not None and self._arrivals():
            raise ValueError(
                f"The items {list(self._arrivals())} were added to a list or dict through a "
                "reference from before a restore, so they did not get their values. Add them "
                "through the attribute that holds it."
            )
        return container_children(self if self._original is None else self._original)


def _forwarding(base: type, method: str) -> Any:
    def forward(self: _Watched, *args: Any, **kwargs: Any) -> Any:
        if self._original is None:
            return getattr(base, method)(self, *args, **kwargs)
        plain = [self._original if arg is self else arg for arg in args]  # As in `x.extend(x)`.
        result = getattr(self._original, method)(*plain, **kwargs)
        self._catch_up()
        return self if result is self._original else result

    return forward


def _watched_class(base: type, methods: str) -> type:
    members = {name: _forwarding(base, name) for name in f"{_SHARED} {methods}".split()}
    return type(f"Watched{base.__name__.title()}", (_Watched, base), members | {"_base": base})


_CLASSES: dict[type, type] = {
    list: _watched_class(list, _OF_LISTS),
    dict: _watched_class(dict, _OF_DICTS),
    collections.OrderedDict: _watched_class(collections.OrderedDict, f"{_OF_DICTS} move_to_end"),
}
ListWrapper, _DictWrapper = _CLASSES[list], _CLASSES[dict]  # TensorFlow's names for them.


def watched_class(base: type) -> type:
    """The subclass that stands for a list, dict or OrderedDict."""
    return _CLASSES[base]


class Watcher:
    """Notes where containers are held, and swaps them in all those places."""

    def __init__(self) -> None:
        self._places: dict[int, list[tuple[Any, str]]] = collections.defaultdict(list)
        self._swapped: dict[int, Any] = {}

    def note(self, node: Any, parent: Any, name: str) -> None:
        """Record that `node` is the child `name` of `parent`."""
        if parent is not None and not isinstance(node, Trackable):
            self._places[id(node)].append((parent, name))

    def watched(self, node: Any) -> Trackable | None:
        """The Trackable that stands for a node. None if nothing can."""
        if id(node) not in self._swapped and type(node) in _CLASSES:
            stand_in = _CLASSES[type(node)](node)
            stand_in._original = node
            self._swap(node, stand_in)
        found = self._swapped.get(id(node), node)
        return found if isinstance(found, Trackable) else None

    def _swap(self, node: Any, new: Any) -> None:
        old, self._swapped[id(node)] = self._swapped.get(id(node), node), new
        for parent, name in self._places[id(node)]:
            if isinstance(parent, tuple):
                items = [new if x is old else x for x in self._swapped.get(id(parent), parent)]
                self._swap(parent, tuple.__new__(type(parent), items))
            elif isinstance(parent, (list, dict)):
                plain: Any = parent._original if isinstance(parent, _Watched) else parent
                plain = parent if plain is None else plain
                plain[int(name) if isinstance(parent, list) else name] = new
            else:  # A Checkpoint's children include those of its root.
                for owner in (parent, vars(parent).get("root")):
                    attributes = getattr(owner, "__dict__", {})
                    attributes.update({key: new for key, x in attributes.items() if x is old})
