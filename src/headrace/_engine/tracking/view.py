"""A snapshot of all that can be reached from one object."""

from __future__ import annotations

import collections
from typing import Any

from headrace._engine.core.variable import Variable
from headrace._engine.tracking.containers import children_of, is_foreign


def escaped(name: str) -> str:
    """A child's name as one part of a checkpoint key."""
    return name.replace(".", "..").replace("/", ".S")


class ObjectGraph:
    """The nodes in breadth-first order, the root first and optimizers' slot variables last."""

    def __init__(self, root: Any, save_type: str = "checkpoint", **kwargs: Any) -> None:
        self.nodes: list[Any] = []
        self.paths: list[str] = []  # The shortest path to each node, as in a checkpoint key.
        self.children: list[dict[str, int]] = []
        # For an optimizer's index: each variable's index, a slot name and the slot's index.
        self.slots: dict[int, list[tuple[int, str, int]]] = {}
        self._indices: dict[int, int] = {}
        self._merges_wrappers = save_type == "savedmodel"
        self._add(root, "")
        # What TensorFlow does not save comes last, so that all else has the key that it has there.
        postponed: collections.deque[tuple[int, str, Any]] = collections.deque()
        for index, node in enumerate(self.nodes):
            for name, child in children_of(node, save_type, **kwargs).items():
                if is_foreign(child):
                    postponed.append((index, name, child))
                else:
                    self._add_child(index, name, child)
            while postponed and index == len(self.nodes) - 1:
                self._add_child(*postponed.popleft())
        self._add_slots()

    def _add_child(self, parent: int, name: str, node: Any) -> None:
        path = self.paths[parent]
        path = f"{path}/{escaped(name)}" if path else escaped(name)
        self.children[parent][name] = self._add(node, path)

    def _identity(self, node: Any) -> int:
        """In a SavedModel, a variable and another library's wrappers of it are one node."""
        is_variable = hasattr(type(node), "_should_act_as_resource_variable")
        return id(node.handle if is_variable and self._merges_wrappers else node)

    def _add(self, node: Any, path: str) -> int:
        key = self._identity(node)
        if key not in self._indices:
            self._indices[key] = len(self.nodes)
            self.nodes.append(node)
            self.paths.append(path)
            self.children.append({})
        return self._indices[key]

    def _add_slots(self) -> None:
        variables = [(i, node) for i, node in enumerate(self.nodes) if isinstance(node, Variable)]
        optimizers = [
            (i, n) for i, n in enumerate(self.nodes) if hasattr(type(n), "get_slot_names")
        ]
        for owner, optimizer in optimizers:
            for name in optimizer.get_slot_names():
                for index, variable in variables:
                    slot = slot_of(optimizer, variable, name)
                    if slot is not None:
                        parts = self.paths[index], ".OPTIMIZER_SLOT", self.paths[owner]
                        path = "/".join([*parts, escaped(name)])
                        self.slots.setdefault(owner, []).append(
                            (index, name, self._add(slot, path))
                        )


def slot_of(optimizer: Any, variable: Any, name: str) -> Any:
    """An optimizer's slot for a variable, or None."""
    try:
        return optimizer.get_slot(variable, name)
    except (AttributeError, KeyError):
        return None
