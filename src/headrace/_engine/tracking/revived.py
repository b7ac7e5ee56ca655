"""Classes that libraries register, so that a loaded SavedModel has their objects again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class VersionedTypeRegistration(NamedTuple):
    """How to make an object from a SavedUserObject, and which files that works for."""

    object_factory: Callable[[Any], Any]
    version: int
    min_producer_version: int
    min_consumer_version: int
    bad_consumers: Sequence[int] | None = None
    setter: Callable[[Any, str, Any], Any] = setattr


_registered: dict[str, tuple[Callable[[Any], bool], list[VersionedTypeRegistration]]] = {}


def register_revived_type(
    identifier: str, predicate: Callable[[Any], bool], versions: Sequence[VersionedTypeRegistration]
) -> None:
    """Save the objects that `predicate` accepts under `identifier`, and load them by `versions`."""
    if identifier in _registered:
        raise AssertionError(f"A type is already registered as {identifier!r}.")
    if not versions:
        raise AssertionError(f"The type {identifier!r} needs at least one version.")
    _registered[identifier] = predicate, sorted(versions, key=lambda each: -each.version)


def describe(obj: Any, proto: Any) -> None:
    """Name an object's registered type, if it has one, in its SavedUserObject."""
    for identifier, (accepts, (newest, *_)) in _registered.items():
        if accepts(obj):
            proto.identifier, proto.version.producer = identifier, newest.version
            proto.version.min_consumer = newest.min_consumer_version
            proto.version.bad_consumers.extend(newest.bad_consumers or ())
            return


def registration_for(proto: Any) -> VersionedTypeRegistration | None:
    """The newest registration that can load a SavedUserObject."""
    saved = proto.version
    for each in _registered[proto.identifier][1] if proto.identifier in _registered else ():
        is_readable = saved.min_consumer <= each.version and each.version not in saved.bad_consumers
        if is_readable and each.min_producer_version <= saved.producer:
            return each
    return None
