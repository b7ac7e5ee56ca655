"""Lists, tuples and dicts that report the weights of their items, as Keras 2 needs them to."""

from __future__ import annotations

import collections
import functools
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.trackable import Trackable
from headrace._engine.core.variable import Variable
from headrace._engine.tracking.autotrackable import NoDependency
from headrace._engine.tracking.containers import container_children, holds_trackable
from headrace._engine.tracking.watching import watched_class


def _gathered(attribute: str, trainable: bool | None = None) -> property:
    def gather(self: TrackableDataStructure) -> list[Any]:
        found: list[Any] = []
        for item in self._values:
            if not isinstance(item, Variable):
                found += getattr(item, attribute, ())
            elif item.trainable == trainable:
                found.append(item)
        return found

    return property(gather)


class TrackableDataStructure(Trackable):
    """A container that stands for the layers and variables in it."""

    trainable = True
    trainable_weights = _gathered("trainable_variables", True)
    non_trainable_weights = _gathered("non_trainable_variables", False)
    weights = property(lambda self: self.trainable_weights + self.non_trainable_weights)
    trainable_variables, non_trainable_variables = trainable_weights, non_trainable_weights
    variables = weights
    losses, updates = _gathered("losses"), _gathered("updates")

    @property
    def _values(self) -> list[Any]:
        """The Trackables at any depth."""
        found, pending = [], [self]
        while pending:
            item = pending.pop()
            if isinstance(item, dict):
                pending += [item[key] for key in nest.sorted_keys(item)][::-1]
            elif isinstance(item, (list, tuple)):
                pending += list(item)[::-1]
            elif isinstance(item, Trackable):
                found.append(item)
        return found

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        return container_children(self)


@functools.cache
def _wrapper_class(base: type) -> Any:
    is_tuple = issubclass(base, tuple)
    bases = (base if is_tuple else watched_class(base)), TrackableDataStructure
    members = {"__reduce_ex__": lambda self, protocol: (wrap, (_like(base, self),))}
    return type(base.__name__ if is_tuple else f"{base.__name__.title()}Wrapper", bases, members)


def _like(cls: Any, items: Any) -> Any:
    return tuple.__new__(cls, items) if issubclass(cls, tuple) else cls(items)


def wrap(value: Any) -> Any:
    """A TrackableDataStructure for a container, what a NoDependency holds, or else the value."""
    if isinstance(value, NoDependency):
        return value.value
    cls: Any = type(value)
    if cls in (list, dict, collections.OrderedDict):
        wrapper = _wrapper_class(cls)(value)
        wrapper._original = value
        return wrapper
    if isinstance(value, tuple) and not isinstance(value, Trackable) and holds_trackable(value):
        return _like(_wrapper_class(cls), value)
    return value


wrap_or_unwrap = wrap


def sticky_attribute_assignment(trackable: Any, name: str, value: Any) -> Any:
    """What to store in an attribute, after making it the child `name` if it can be one."""
    is_tracked = not isinstance(value, NoDependency)
    value = wrap(value)
    if is_tracked and isinstance(value, Trackable):
        trackable._track_trackable(value, name, overwrite=True)
    return value
