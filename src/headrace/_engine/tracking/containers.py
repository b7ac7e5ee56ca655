"""Lists, tuples and dicts as nodes of the object graph.

They stay the user's own objects. Only one that a checkpoint has further items for is replaced, by a
subclass that restores those items as they are added.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from headrace._engine.core.trackable import AWAITED, Trackable

_CONTAINERS = (list, tuple, dict)


def holds_trackable(value: Any) -> bool:
    """Whether a value is a Trackable, or a container with one somewhere inside."""
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Trackable):
            return True
        if isinstance(item, _CONTAINERS) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item
    return False


def is_tracked(value: Any) -> bool:
    """Whether an attribute's value is a node. An empty list is: it may be filled later."""
    return isinstance(value, (list, dict)) or holds_trackable(value)


def container_children(container: Any) -> dict[str, Any]:
    """The nodes in a container, named by index, field or key."""
    if isinstance(container, dict):
        items: Iterable[tuple[Any, Any]] = container.items()
    else:
        items = [*zip(getattr(container, "_fields", ()), container, strict=False)]
        items += [(str(index), item) for index, item in enumerate(container)]
    children = {
        key: item
        for key, item in items
        if holds_trackable(item) or (isinstance(item, (list, dict)) and not item)
    }
    for key in [key for key in children if not isinstance(key, str)]:
        if holds_trackable(children.pop(key)):
            raise ValueError(
                f"Unable to save a dict that has variables under the key {key!r}: only string "
                "keys can name them in a checkpoint."
            )
    return children


def children_of(node: Any, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
    """The children of any node."""
    if isinstance(node, Trackable):
        return node._trackable_children(save_type, **kwargs)
    return container_children(node)


class _Watched(Trackable):
    """A container that restores the items that are added to it."""

    _replaced: Any = None  # The container that this one took the place of, and its items then.

    def _changed(self: Any) -> None:
        for name, child in container_children(self).items() if vars(self).get(AWAITED) else ():
            self._handle_deferred_dependencies(name, child)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        if self._replaced is not None and _item_ids(self._replaced[0]) != self._replaced[1]:
            raise ValueError(
                "A list or dict that awaited a checkpoint's items was changed through another "
                "reference. Change it through the attribute that holds it."
            )
        return container_children(self)


def _item_ids(container: Any) -> list[int]:
    return [id(item) for item in container_children(container).values()]


def _watching(base: type, method: str) -> Any:
    def change(self: _Watched, *args: Any, **kwargs: Any) -> Any:
        result = getattr(base, method)(self, *args, **kwargs)
        self._changed()
        return result

    return change


class ListWrapper(_Watched, list[Any]):
    """A list that restores the items that are added to it."""

    append, extend, insert = (_watching(list, name) for name in ("append", "extend", "insert"))
    __iadd__, __setitem__ = _watching(list, "__iadd__"), _watching(list, "__setitem__")

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class _DictWrapper(_Watched, dict[Any, Any]):
    """A dict that restores the items that are added to it."""

    update, setdefault = _watching(dict, "update"), _watching(dict, "setdefault")
    __ior__, __setitem__ = _watching(dict, "__ior__"), _watching(dict, "__setitem__")

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def watch_in_place(parent: Any, name: str, container: Any) -> Trackable | None:
    """Replace a plain list or dict by one that is watched. None if that cannot be done."""
    classes: dict[type, Any] = {list: ListWrapper, dict: _DictWrapper}
    cls = classes.get(type(container))
    holder: Any = parent if isinstance(parent, _CONTAINERS) else vars(parent)
    if cls is None or isinstance(holder, tuple):
        return None
    base: Any = list if isinstance(holder, list) else dict
    key: Any = int(name) if base is list else name
    if (base is dict and key not in holder) or holder[key] is not container:
        return None
    watched = cls(container)
    watched._replaced = container, _item_ids(container)
    base.__setitem__(holder, key, watched)
    return watched
