"""A snapshot of all that can be reached from one object."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.variable import Variable
from headrace._engine.tracking.containers import children_of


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
        self._add(root, "")
        for node, path, children in zip(self.nodes, self.paths, self.children, strict=True):
            for name, child in children_of(node, save_type, **kwargs).items():
                children[name] = self._add(
                    child, f"{path}/{escaped(name)}" if path else escaped(name)
                )
        self._add_slots()

    def index_of(self, node: Any) -> int | None:
        """The position of an object among the nodes, or None."""
        return self._indices.get(id(node))

    def _add(self, node: Any, path: str) -> int:
        if id(node) not in self._indices:
            self._indices[id(node)] = len(self.nodes)
            self.nodes.append(node)
            self.paths.append(path)
            self.children.append({})
        return self._indices[id(node)]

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
