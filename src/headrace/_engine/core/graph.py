"""Graphs and their nodes."""

from __future__ import annotations

import contextlib
import re
import threading
import types
import weakref
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._engine.core import dtypes, hooks, static
from headrace._engine.core.dtypes import DType
from headrace._engine.core.locks import new_lock
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import Origin, describe, user_line
from headrace._engine.core.registry import Effect, OpDef
from headrace._engine.core.shape import UNKNOWN
from headrace._engine.core.signature import Attrs
from headrace._engine.core.state import Scopes, State, override, state
from headrace._engine.core.tensor import EagerTensor, SymbolicTensor, Tensor

if TYPE_CHECKING:
    from headrace._engine.core.function import Function

_VALID_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*\Z")


class Operation:
    """A node: one application of an op in a graph."""

    def __init__(
        self, graph: Graph, op: OpDef, name: str, inputs: list[Any], attrs: Attrs, origin: Origin
    ) -> None:
        self.graph = graph
        self.definition = op
        self.type = op.name
        self.name = name
        self.inputs: list[SymbolicTensor] = inputs
        self.attrs = attrs
        self.origin = origin
        self.control_inputs: list[Operation] = []
        self.device = ""
        self.index = -1  # The position in the graph, which is also an order to run it in.
        types = op.signature.output_dtypes(attrs)
        self.outputs = [SymbolicTensor(self, i, dtype, UNKNOWN) for i, dtype in enumerate(types)]

    def functions(self) -> list[Function]:
        """The functions among the attributes."""
        found: list[Function] = []
        for name, attr in self.definition.signature.attrs.items():
            if attr.kind.endswith(("func", "func)")) and self.attrs[name] is not None:
                found += [self.attrs[name]] if attr.kind == "func" else self.attrs[name]
        return found

    @property
    def effect(self) -> Effect:
        """The strongest effect of the op and of the functions that it calls."""
        return max([self.definition.effect, *(function.effect for function in self.functions())])

    def values(self) -> tuple[SymbolicTensor, ...]:
        """The outputs."""
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        """An attribute in TensorFlow's form: bytes for strings, and lists for lists."""
        return public_attr(self.type, self.attrs, name)

    @property
    def node_def(self) -> Any:
        """This node as a NodeDef."""
        return hooks.to_proto("node_def", self)

    @property
    def op_def(self) -> Any:
        """The op's signature as an OpDef message."""
        return hooks.to_proto("op_def", self.definition)

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Run this node in `session`, or else in the default Session."""
        self.graph.run_in_session(self, feed_dict, session)

    def _set_device(self, device: Any) -> None:
        self.device = device if isinstance(device, str) else device.to_string()

    def _add_control_input(self, node: Operation) -> None:
        self.control_inputs.append(node)
        self.graph.edits += 1

    def _update_input(self, index: int, tensor: SymbolicTensor) -> None:
        self.inputs[index] = tensor
        self.graph.edits += 1

    def __repr__(self) -> str:
        return f"<tf.Operation {self.name!r} type={self.type}>"


def public_attr(op_type: str, attrs: Attrs, name: str) -> Any:
    """An attribute in the form that TensorFlow's `get_attr` gives."""

    def public(value: Any) -> Any:
        if isinstance(value, tuple):
            return [public(item) for item in value]
        return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value

    if name not in attrs:
        raise ValueError(f"{op_type} has no attr named {name!r}.")
    return public(attrs[name])


class _Sessions(threading.local):
    stack: tuple[Any, ...] = ()


default_sessions = _Sessions()


class Graph:
    """Nodes in the order of their creation, with names and collections."""

    building_function = False
    keeps_program_order = False  # Whether all effects run, in order, without edges that say so.
    outer_graph: Graph | None = None
    wants_xla = False

    def __init__(self) -> None:
        self.nodes: list[Operation] = []
        self.scopes = Scopes()
        self.seed: int | None = None
        self.finalized = False
        self.edits = 0  # Counts changes to existing nodes, which outdate what was compiled.
        self.reference_variables: dict[str, Any] = {}  # TensorFlow 1's kind, by name.
        # The traces of each living `tf.function` that was called in this graph.
        self.trace_caches: MutableMapping[Any, Any] = weakref.WeakKeyDictionary()
        self._by_name: dict[str, Operation] = {}
        self._name_counts: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._consumers: tuple[Any, dict[int, list[Operation]]] = (None, {})
        self._lock = new_lock()

    def as_default(self) -> contextlib.AbstractContextManager[Any]:
        """Add the ops of the `with` block to this graph."""
        return self._entered()

    @contextlib.contextmanager
    def _entered(self) -> Iterator[Graph]:
        # A tape follows the ops of one graph only.
        same = state.graph is self
        recorders = tuple([r for r in state.recorders if same or hasattr(r, "follows_into_graphs")])
        with override(state, graph=self, recorders=recorders):
            yield self

    def _get_control_flow_context(self) -> Any:
        """Keras 2 asks this, and bounds its loops if they may go to XLA, as any graph here may."""
        answers = {"IsXLAContext": lambda: True, "IsWhileContext": lambda: False}
        return types.SimpleNamespace(outer_context=None, **answers)

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """A name under the current scope that no other node or scope has, ignoring case."""
        return self._unique(self.scopes.name + name, mark_as_used)

    def _unique(self, base: str, mark_as_used: bool = True) -> str:
        with self._lock:
            counts, key = self._name_counts, base.lower()
            count = counts.get(key, 0)
            while count and f"{key}_{count}" in counts:
                count += 1
            name = f"{base}_{count}" if count else base
            if mark_as_used:
                counts[key] = count + 1
                counts.setdefault(name.lower(), 1)
            return name

    def full_name(self, name: str) -> str:
        """The name for a new node or scope. One that ends in a slash is taken as it is."""
        if not _VALID_NAME.match(name):
            raise ValueError(f"{name!r} is not a valid name. Use letters, digits and any of _.-/>.")
        return name[:-1] if name.endswith("/") else self.unique_name(name)

    def add_node(
        self,
        op: OpDef,
        inputs: Sequence[Tensor],
        attrs: Attrs,
        name: str | None = None,
        origin: Origin | None = None,
    ) -> Operation:
        """Add a node under the open scopes. Most callers want `apply`, which tapes can see."""
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")
        captured = [self.capture(tensor) for tensor in inputs]
        name = name[:-1] if name and name[-1] == "/" else self.unique_name(name or op.name)
        if name in self._by_name:
            name = self._unique(name)
        scopes = self.scopes
        if op.name in scopes.gradient_overrides:
            attrs = attrs | {"_gradient_op_type": scopes.gradient_overrides[op.name]}
        node = Operation(self, op, name, captured, attrs, origin or Origin(name, user_line()))
        node.control_inputs = list(scopes.controls)
        for device in reversed(scopes.devices):  # The innermost scope has the first word.
            node.device = device(node) if callable(device) else node.device or device
        static.infer(node)
        with self._lock:
            node.index = len(self.nodes)
            self.nodes.append(node)
            self._by_name[name] = node
            self._name_counts.setdefault(name.lower(), 1)
        return node

    def constant(self, array: np.ndarray, dtype: DType, name: str | None = None) -> SymbolicTensor:
        """Add a Const node that takes over an array which nobody will write to."""
        return self.add_node(raw.Const, (), {"value": array, "dtype": dtype}, name).outputs[0]

    def capture(self, tensor: Any) -> SymbolicTensor:
        """The tensor of this graph that stands for `tensor`."""
        if isinstance(tensor, SymbolicTensor):
            if tensor.op.graph is self:
                return tensor
            raise ValueError(
                f"{tensor!r} must be from the same graph as the op that uses it. It was made by "
                f"{describe(tensor.op.type, tensor.op.origin)} in {tensor.graph}."
            )
        if isinstance(tensor, EagerTensor) and tensor.dtype is dtypes.resource:
            raise RuntimeError(
                "A variable or table made in eager mode cannot be used in a tf.Graph. "
                "Create it inside the graph, or use tf.function."
            )
        with override(self.scopes, controls=()):
            return self.constant(tensor._value, tensor.dtype)

    def variable_accessed(self, variable: Any) -> None:
        """Note that a variable is read. Only function graphs need to know."""

    def ask_for_xla(self) -> None:
        """Note that a part of this graph, and so of those around it, is meant to be compiled."""
        self.wants_xla = True
        if self.outer_graph is not None:
            self.outer_graph.ask_for_xla()

    @property
    def version(self) -> int:
        """A number that grows as nodes are added."""
        return len(self.nodes)

    def finalize(self) -> None:
        """Refuse any further node."""
        self.finalized = True

    def _unsafe_unfinalize(self) -> None:
        self.finalized = False

    def get_operations(self) -> list[Operation]:
        """All nodes."""
        return list(self.nodes)

    def consumers_of(self, tensor: SymbolicTensor) -> list[Operation]:
        """The nodes that read a tensor."""
        stamp, table = self._consumers
        if stamp != (self.version, self.edits):
            table = {}
            for node in self.nodes:
                for source in node.inputs:
                    table.setdefault(id(source), []).append(node)
            self._consumers = (self.version, self.edits), table
        return list(table.get(id(tensor), ()))

    def get_operation_by_name(self, name: str) -> Operation:
        """The node with this name."""
        return self.as_graph_element(_checked_name(name), allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> SymbolicTensor:
        """The tensor with this name, such as `dense/MatMul:0`."""
        if _checked_name(name) in self.reference_variables:
            return self.reference_variables[name]
        return self.as_graph_element(name, allow_operation=False)

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The tensor or node of this graph that a name, variable, tensor or node refers to."""
        if hasattr(obj, "_as_graph_element"):
            obj = obj._as_graph_element()
        if isinstance(obj, (str, bytes)):
            name = obj.decode() if isinstance(obj, bytes) else obj
            if not (allow_tensor if ":" in name else allow_operation):
                form = "'<op_name>:<output_index>'" if allow_tensor else "'<op_name>'"
                raise ValueError(f"The name {name!r} must have the form {form}.")
            return self._element_named(name)
        allowed = (SymbolicTensor,) * allow_tensor + (Operation,) * allow_operation
        if not isinstance(obj, allowed):
            kinds = " or ".join(["Tensor"] * allow_tensor + ["Operation"] * allow_operation)
            raise TypeError(f"Can not convert a {type(obj).__name__} into a {kinds}.")
        if obj.graph is not self:
            raise ValueError(f"{obj!r} is not an element of this graph.")
        return obj

    def _element_named(self, name: str) -> Any:
        node_name, colon, index = name.partition(":")
        if colon and not index.isdigit():
            raise ValueError(f"The name {name!r} must have the form '<op_name>:<output_index>'.")
        node = self._by_name.get(node_name)
        if node is None:
            import difflib

            close = difflib.get_close_matches(node_name, list(self._by_name)[:5000], 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise KeyError(f"The operation {node_name!r} does not exist in the graph.{hint}")
        if colon and int(index) >= len(node.outputs):
            raise KeyError(f"There is no {name!r}: the operation has {len(node.outputs)} outputs.")
        return node.outputs[int(index)] if colon else node

    def run_in_session(self, fetch: Any, feed_dict: Any, session: Any) -> Any:
        """Run one tensor or node in a Session, by default the innermost open one."""
        if session is None and not default_sessions.stack:
            raise ValueError(
                "No default session is registered. Use `with sess.as_default()`, or pass session=."
            )
        session = session or default_sessions.stack[-1]
        if session.graph is not self:
            raise ValueError(f"Cannot run {fetch!r}: its graph is not the session's graph.")
        return session.run(fetch, feed_dict)

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        """This graph as a GraphDef. `from_version` is a hint: the whole graph is returned."""
        return hooks.to_proto("graph_def", self, add_shapes=add_shapes)

    @property
    def graph_def_versions(self) -> Any:
        """The VersionDef that `as_graph_def` writes."""
        return Graph().as_graph_def().versions

    @property
    def collections(self) -> list[Any]:
        """The names of the collections."""
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        """The collection names that are strings."""
        return [key for key in self._collections if isinstance(key, str)]

    def get_collection_ref(self, name: Any) -> list[Any]:
        """The list behind a collection, which the caller may change."""
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """The items of a collection, or only those whose name starts with the pattern `scope`."""
        items = self._collections.get(name, ())
        if scope is None:
            return list(items)
        return [item for item in items if hasattr(item, "name") and re.match(scope, item.name)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        """Append to a collection."""
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        """Append to several collections."""
        for name in (names,) if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def clear_collection(self, name: Any) -> None:
        """Remove a collection."""
        self._collections.pop(name, None)

    def get_name_scope(self) -> str:
        """The current name scope, without its final slash."""
        return self.scopes.name[:-1]

    @contextlib.contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefix the names of new nodes. None or "" returns to the top."""
        with override(self.scopes, name=self.full_name(name) + "/" if name else ""):
            yield self.scopes.name

    def device(self, device_name_or_function: Any) -> contextlib.AbstractContextManager[None]:
        """Ask for a device for new nodes. None ignores the enclosing requests."""
        return device_scope(self.scopes, device_name_or_function)

    def colocate_with(
        self, op: Any, ignore_existing: bool = False
    ) -> contextlib.AbstractContextManager[None]:
        """Ask for the device of a node, tensor or variable."""
        return self.device(getattr(op, "device", None) or (None if ignore_existing else ""))

    def control_dependencies(
        self, control_inputs: Iterable[Any] | None
    ) -> contextlib.AbstractContextManager[None]:
        """Run new nodes only after these. None ignores the enclosing dependencies."""
        nodes = [] if control_inputs is None else list(self.scopes.controls)
        for item in control_inputs or ():
            node = self._control_node(item)
            if node is not None:
                nodes.append(node)
        return override(self.scopes, controls=tuple(dict.fromkeys(nodes)))

    def _control_node(self, item: Any) -> Operation | None:
        if isinstance(item, EagerTensor):
            return None
        if not isinstance(item, (Operation, str)) and hasattr(item, "op"):
            item = item.op
        element = self.as_graph_element(item)
        return element if isinstance(element, Operation) else element.op

    def gradient_override_map(
        self, op_type_map: dict[str, str]
    ) -> contextlib.AbstractContextManager[None]:
        """Differentiate new nodes of some types by gradients registered under other names."""
        return override(
            self.scopes, gradient_overrides=self.scopes.gradient_overrides | op_type_map
        )

    def __repr__(self) -> str:
        return f"<tf.Graph with {len(self.nodes)} nodes>"


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"Names are strings, not {type(name).__name__}.")
    return name


def device_scope(scopes: Scopes, device: Any) -> contextlib.AbstractContextManager[None]:
    """Open a device scope, given a name, a DeviceSpec, a function of the node, or None."""
    if hasattr(device, "to_string"):
        device = device.to_string()
    return override(scopes, devices=() if device is None else (*scopes.devices, device))


_global_graph = Graph()


def get_default_graph() -> Graph:
    """The graph that is being built, or the global one in eager mode."""
    return state.graph or _global_graph


def reset_default_graph() -> None:
    """Replace the global graph by an empty one."""
    global _global_graph
    if vars(state).get("graph") is not None:
        raise AssertionError(
            "reset_default_graph() cannot be called inside `with graph.as_default()`."
        )
    _global_graph = Graph()
    set_eager_by_default(State.graph is None)


def set_eager_by_default(eager: bool) -> None:
    """Choose whether ops outside any `as_default` block run at once or go to the global graph."""
    State.graph = None if eager else _global_graph
