"""Object graphs laid open: those of live objects, and those in checkpoints."""

from __future__ import annotations

from typing import Any

from headrace._engine.formats.checkpoints.object_graph import Restoration
from headrace._engine.tracking.containers import children_of
from headrace._engine.tracking.view import ObjectGraph
from headrace._engine.tracking.watching import Watcher

__all__ = ["CheckpointView", "TrackableView"]


class TrackableView:
    """The objects that can be reached from a root."""

    def __init__(self, root: Any) -> None:
        self.root = root

    @classmethod
    def children(cls, obj: Any, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        """The children of one object, by name."""
        return children_of(obj, getattr(save_type, "value", save_type), **kwargs)

    def descendants(self) -> list[Any]:
        """The root and all below it, breadth first."""
        return ObjectGraph(self.root).nodes


class CheckpointView:
    """The object graph in a checkpoint, whose objects are numbered from the root, 0."""

    def __init__(self, save_path: Any) -> None:
        self._restoration = Restoration(save_path)
        if self._restoration.nodes is None:
            raise ValueError(f"{save_path} has no object graph: a TensorFlow 1 Saver wrote it.")

    def children(self, node_id: int) -> dict[str, int]:
        """The numbers of an object's children, by name."""
        return {c.local_name: c.node_id for c in self._restoration.nodes[node_id].children}

    def descendants(self) -> list[int]:
        """The numbers of the root and all below it, breadth first."""
        found, seen = [0], {0}
        for index in found:
            new = [
                child for child in dict.fromkeys(self.children(index).values()) if child not in seen
            ]
            seen.update(new)
            found += new
        return found

    def match(self, obj: Any) -> dict[int, Any]:
        """The object below `obj` that each stored one would be restored into."""
        return self._restoration._match(obj, 0, Watcher())[0]

    def diff(self, obj: Any) -> tuple[list[int], list[Any]]:
        """What only the checkpoint has, and what only `obj` has."""
        matched = self.match(obj)
        used = set(map(id, matched.values()))
        extra = [node for node in ObjectGraph(obj).nodes if id(node) not in used]
        return [index for index in self.descendants() if index not in matched], extra
