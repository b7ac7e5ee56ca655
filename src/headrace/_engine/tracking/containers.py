"""Lists, tuples and dicts as nodes of the object graph.

They stay the user's own objects, unless a checkpoint has further items for them (see watching.py).
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from headrace._engine.core.trackable import Trackable

_CONTAINERS = (list, tuple, dict)


def holds_trackable(value: Any, or_may_later: bool = False) -> bool:
    """Whether a value is or has inside a Trackable, or on request an empty list or dict."""
    pending, seen = [value], set()
    while pending:
        item = pending.pop()
        if isinstance(item, Trackable) or (
            or_may_later and isinstance(item, (list, dict)) and not item
        ):
            return True
        if isinstance(item, _CONTAINERS) and id(item) not in seen:
            seen.add(id(item))
            pending += item.values() if isinstance(item, dict) else item
    return False


def is_tracked(value: Any) -> bool:
    """Whether an attribute's value is a node. An empty list is: it may be filled later."""
    return isinstance(value, (list, dict)) or holds_trackable(value, or_may_later=True)


def is_foreign(node: Any) -> bool:
    """Whether this is another library's subclass of list or dict, which TensorFlow never saves."""
    is_known = type(node) in (list, dict, OrderedDict) or isinstance(node, Trackable)
    return isinstance(node, (list, dict)) and not is_known


def container_children(container: Any) -> dict[str, Any]:
    """The nodes in a container, named by index, field or key."""
    if isinstance(container, dict):
        items: Iterable[tuple[Any, Any]] = container.items()
    else:
        items = [*zip(getattr(container, "_fields", ()), container, strict=False)]
        items += [(str(index), item) for index, item in enumerate(container)]
    children = {key: item for key, item in items if holds_trackable(item, or_may_later=True)}
    for key in [key for key in children if not isinstance(key, str)]:
        if holds_trackable(children.pop(key)) and not is_foreign(container):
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
