"""Object-based checkpoints: values are stored by their path from a root, beside the graph."""

from __future__ import annotations

import collections
import functools
import warnings
from typing import Any

from headrace._engine.core import dtypes, errors
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.scopes import init_scope
from headrace._engine.core.tensor import EagerTensor, Tensor
from headrace._engine.core.trackable import VARIABLE_VALUE, Trackable
from headrace._engine.formats import protos
from headrace._engine.formats.checkpoints.reader import open_checkpoint
from headrace._engine.formats.message_files import parse_message
from headrace._engine.tracking.autotrackable import ANY_NAME, AutoTrackable
from headrace._engine.tracking.containers import children_of
from headrace._engine.tracking.view import ObjectGraph, escaped, slot_of
from headrace._engine.tracking.watching import Watcher

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


def has_state(node: Any) -> bool:
    """Whether a node has tensors of its own."""
    method = getattr(type(node), "_serialize_to_tensors", Trackable._serialize_to_tensors)
    return method is not Trackable._serialize_to_tensors


def _leading_to_state(children: list[list[int]], stateful: list[int]) -> set[int]:
    parents = collections.defaultdict(list)
    for parent, indices in enumerate(children):
        for index in indices:
            parents[index].append(parent)
    found, pending = set(stateful), list(stateful)
    while pending:
        new = set(parents[pending.pop()]) - found
        found |= new
        pending += new
    return found


def describe_objects(view: ObjectGraph) -> tuple[Any, dict[str, Tensor]]:
    """The TrackableObjectGraph of a view, and its objects' tensors by checkpoint key."""
    message, tensors = protos.TrackableObjectGraph(), {}
    for index, node in enumerate(view.nodes):
        entry = message.nodes.add()
        for name, child in view.children[index].items():
            entry.children.add(node_id=child, local_name=name)
        for variable, name, slot in view.slots.get(index, ()):
            entry.slot_variables.add(
                original_variable_node_id=variable, slot_name=name, slot_variable_node_id=slot
            )
        for name, value in node._serialize_to_tensors().items() if has_state(node) else ():
            key = f"{view.paths[index]}/.ATTRIBUTES/{escaped(name)}"
            tensors[key] = convert_to_tensor(value() if callable(value) else value)
            entry.attributes.add(
                name=name, full_name=getattr(node, "_shared_name", ""), checkpoint_key=key
            )
    stateful = [index for index, entry in enumerate(message.nodes) if entry.attributes]
    for index in _leading_to_state([[*c.values()] for c in view.children], stateful):
        message.nodes[index].has_checkpoint_values.value = True
    for entry in message.nodes:
        entry.has_checkpoint_values.SetInParent()
    return message, tensors


def saved_tensors(view: ObjectGraph) -> dict[str, Tensor]:
    """All that a checkpoint of the view holds, by key."""
    message, tensors = describe_objects(view)
    return tensors | {OBJECT_GRAPH_KEY: convert_to_tensor(message.SerializeToString())}


class Restoration:
    """Matches a checkpoint against objects, now and as the missing ones are attached."""

    def __init__(self, prefix: Any) -> None:
        self.reader = open_checkpoint(prefix)
        self.matched: dict[int, Any] = {}  # The object for each node of the stored graph.
        self.restored: dict[int, Any] = {}  # By id: the objects that got their values.
        self.used_keys = {OBJECT_GRAPH_KEY}
        self.graph_updates: list[Any] = []  # In a graph, the nodes that a Session must run.
        self.nodes: Any = None
        if OBJECT_GRAPH_KEY in self.reader.shapes:
            data = self.reader.read(OBJECT_GRAPH_KEY).item()
            self.nodes = parse_message(protos.TrackableObjectGraph, data, self.reader.prefix).nodes
            self._index_nodes()

    def _index_nodes(self) -> None:
        children = [[child.node_id for child in node.children] for node in self.nodes]
        self._slots = collections.defaultdict(list)  # By the index of the optimizer or variable.
        for owner, node in enumerate(self.nodes):
            for slot in node.slot_variables:
                children[owner].append(slot.slot_variable_node_id)
                for index in (owner, slot.original_variable_node_id):
                    self._slots[index].append((owner, slot))
        if any(not 0 <= index < len(self.nodes) for indices in children for index in indices):
            raise errors.DataLossError.of(
                f"The object graph in {self.reader.prefix} refers to a missing object."
            )
        self._useful = _leading_to_state(
            children, [i for i, n in enumerate(self.nodes) if n.attributes]
        )

    def restore(self, root: Any, index: int = 0, parent: Any = None, name: str = "") -> None:
        """Restore `root` and all below it from the stored node `index`, or else nothing."""
        if self.nodes is None:
            self._restore_by_name(root)
            return
        watcher = Watcher()
        watcher.note(root, parent, name)
        matched, awaited = self._match(root, index, watcher)
        self._assign(
            [(node, self._keys(self.nodes[i])) for i, node in matched.items() if has_state(node)]
        )
        self.matched |= matched
        for node, key, child in awaited:
            if (holder := watcher.watched(node)) is not None:
                holder._await(
                    key, functools.partial(self.restore, index=child, parent=holder, name=key)
                )

    def _match(
        self, root: Any, start: int, watcher: Watcher
    ) -> tuple[dict[int, Any], list[tuple[Any, Any, int]]]:
        matched: dict[int, Any] = {}
        awaited: list[tuple[Any, Any, int]] = []
        pending = collections.deque([(root, start)])
        while pending:
            node, index = pending.popleft()
            if index in matched or index in self.matched:
                continue
            matched[index] = node
            children = children_of(node)
            for name, held in children.items():
                watcher.note(held, node, name)
            for child in self.nodes[index].children:
                if child.local_name in children:
                    pending.append((children[child.local_name], child.node_id))
                elif child.node_id in self._useful:
                    awaited.append((node, child.local_name, child.node_id))
            for owner, slot in self._slots.get(index, ()):
                optimizer, variable = (
                    matched.get(i, self.matched.get(i))
                    for i in (owner, slot.original_variable_node_id)
                )
                if optimizer is not None and variable is not None:
                    existing = slot_of(optimizer, variable, slot.slot_name)
                    if existing is not None:
                        pending.append((existing, slot.slot_variable_node_id))
                    else:
                        key = slot.slot_name, id(variable)
                        awaited.append((optimizer, key, slot.slot_variable_node_id))
        return matched, awaited

    def _keys(self, entry: Any) -> dict[str, str]:
        keys: dict[str, str] = {}
        for attribute in entry.attributes:
            key = attribute.checkpoint_key
            # One attribute may stand for several tensors, as `table` does for `table-keys`.
            group = (
                [key]
                if key in self.reader.shapes
                else [k for k in self.reader.shapes if k.startswith(key)]
            )
            keys |= {attribute.name + each[len(key) :]: each for each in group or [key]}
        return keys

    def _restore_by_name(self, root: Any) -> None:
        """A checkpoint from a TensorFlow 1 Saver has variables' names for keys."""
        nodes = [node for node in ObjectGraph(root).nodes if id(node) not in self.restored]
        named = [n for n in nodes if getattr(n, "_shared_name", None) in self.reader.shapes]
        self._assign([(node, {VARIABLE_VALUE: node._shared_name}) for node in named])
        for node in nodes:
            if isinstance(node, AutoTrackable):
                node._await(ANY_NAME, self._restore_by_name)

    def _misfit(self, node: Any, keys: dict[str, str]) -> ValueError:
        return ValueError(
            f"Cannot restore a {type(node).__name__} from {self.reader.prefix}, which holds "
            f"another kind of state in its place: {list(keys.values())}."
        )

    def _without_iterators(self, keys: dict[str, str]) -> dict[str, str]:
        """The state of TensorFlow's iterators cannot be read, but must not cost the weights."""
        for name, key in keys.items():
            if name.endswith("_STATE") and self.reader.dtypes.get(key) is dtypes.variant:
                warnings.warn(
                    f"{key} in {self.reader.prefix} is the state of an iterator in TensorFlow's "
                    "own format. The iterator stays where it is.",
                    stacklevel=2,
                )
                return {}
        return keys

    def _assign(self, targets: list[tuple[Any, dict[str, str]]]) -> None:
        loaded = []
        targets = [(node, self._without_iterators(keys)) for node, keys in targets]
        for node, keys in targets:
            tensors = {
                name: EagerTensor(self.reader.read(key), self.reader.dtypes[key])
                for name, key in keys.items()
            }
            value = tensors.get(VARIABLE_VALUE)
            if value is not None and not hasattr(node, "dtype"):
                raise self._misfit(node, keys)
            if value is not None and (
                value.dtype != node.dtype or not value.shape.is_compatible_with(node.shape)
            ):
                raise ValueError(
                    f"Received incompatible tensor with shape {value.shape} and dtype "
                    f"{value.dtype.name} from {self.reader.prefix} when attempting to restore "
                    f"{keys[VARIABLE_VALUE]!r}, of shape {node.shape} and dtype {node.dtype!r}."
                )
            loaded.append(tensors)
        with init_scope():
            for (node, keys), tensors in zip(targets, loaded, strict=True):
                if tensors:
                    try:
                        self.graph_updates.append(node._restore_from_tensors(tensors))
                    except KeyError as error:
                        raise self._misfit(node, keys) from error
                    self.restored[id(node)] = node
                    self.used_keys.update(keys.values())
