"""The base of every object that checkpoints and SavedModels can reach."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

VARIABLE_VALUE = "VARIABLE_VALUE"
# The attributes in which a Trackable keeps its own records. They are never its children.
DEPENDENCIES = "_self_unconditional_dependency_names"
AWAITED = "_self_unconditional_deferred_dependencies"


class TrackableReference(NamedTuple):
    """A child with its name."""

    name: str
    ref: Any


class Trackable:
    """A node of the object graph. It names its children, and may have tensors of its own."""

    def _maybe_initialize_trackable(self) -> None:
        """Nothing to do: a Trackable makes its records on first use."""

    def _track_trackable(self, trackable: Any, name: str, overwrite: bool = False) -> Any:
        """Make `trackable` the child of this name, restoring it if a checkpoint waits for it."""
        children = vars(self).setdefault(DEPENDENCIES, {})
        if not overwrite and children.get(name, trackable) is not trackable:
            raise ValueError(f"A child named {name!r} is already tracked. Pass overwrite=True.")
        children[name] = trackable
        self._handle_deferred_dependencies(name, trackable)
        return trackable

    def _no_dependency(self, value: Any) -> Any:
        """What to assign to an attribute so that `value` does not become a child."""
        return value

    def _add_variable_with_custom_getter(
        self, name: str, getter: Callable[..., Any], overwrite: bool = False, **kwargs: Any
    ) -> Any:
        """Make a variable by `getter(name=name, **kwargs)`, as the child of this name."""
        variable = getter(name=name, **kwargs)
        if isinstance(variable, Trackable):
            self._track_trackable(variable, name, overwrite)
        return variable

    def _delete_tracking(self, name: str) -> None:
        """Forget the child of this name."""
        vars(self).get(DEPENDENCIES, {}).pop(name, None)

    def _await(self, key: Any, restore: Callable[[Any], None]) -> None:
        """Call `restore(child)` when the child of this name is set. A later checkpoint wins."""
        vars(self).setdefault(AWAITED, {})[key] = restore

    def _handle_deferred_dependencies(self, name: Any, trackable: Any) -> None:
        awaited = vars(self).get(AWAITED)
        if awaited and name in awaited and isinstance(trackable, (Trackable, list, tuple, dict)):
            awaited.pop(name)(trackable)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """The children by name: Trackables, and lists, tuples and dicts that may hold them."""
        return dict(vars(self).get(DEPENDENCIES, ()))

    @property
    def _unconditional_checkpoint_dependencies(self) -> list[TrackableReference]:
        return [TrackableReference(*pair) for pair in self._trackable_children().items()]

    def _lookup_dependency(self, name: str, cached_dependencies: Any = None) -> Any:
        """The child of this name, or None."""
        return self._trackable_children().get(name)

    def _serialize_to_tensors(self) -> dict[str, Any]:
        """This object's own state, as tensors by name."""
        return {}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        """Take back what `_serialize_to_tensors` gave. In a graph, return the node that does it."""
        raise NotImplementedError(f"{type(self).__name__} must define _restore_from_tensors.")
