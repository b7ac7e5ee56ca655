"""Turns NodeDefs into the nodes of a graph, for GraphDefs and FunctionDefs alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from headrace._engine.core import dtypes, static
from headrace._engine.core.dtypes import DType
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Graph, Operation, public_attr
from headrace._engine.core.lookup import find_op, raw
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import OpDef
from headrace._engine.core.shape import SCALAR, UNKNOWN, TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.core.tensor import SymbolicTensor
from headrace._engine.formats.attr_values import read_attr
from headrace._engine.transforms.legacy.missing import MissingOp
from headrace._engine.transforms.legacy.variables import ANONYMOUS

if TYPE_CHECKING:
    from headrace._engine.formats.function_library import FunctionLibrary

# A node's name, and which of its outputs: an index, or in a FunctionDef an output's name with an
# index into it, or None for a control edge.
Edge = tuple[str, Any]
_REFUSALS = (TypeError, ValueError, NotImplementedError)
_MAX_OUTPUTS = 2**20
_MAX_UNKNOWN_OUTPUTS = 2**13
_NAMED_BY_NODE = ("Variable", "VariableV2", "VarHandleOp")
_BACK_EDGES = ("NextIteration", "RefNextIteration")
_LAST_WITHOUT_UNKNOWN_SHAPES = 21  # Until this producer, an empty shape meant "unknown".


class LibraryGraph(FuncGraph):
    """The graph of a function from a file."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.outer_graph = None


class ImportedOperation(Operation):
    """A node from a file. It keeps the attributes that mean nothing to us, for writing it back."""

    extra_attrs: Attrs

    def get_attr(self, name: str) -> Any:
        """An attribute in TensorFlow's form: bytes for strings, and lists for lists."""
        return public_attr(self.type, self.attrs | self.extra_attrs, name)


def parse_edge(text: str) -> Edge:
    """Read `node`, `node:1`, `^node` or `node:output:1`."""
    if ":" not in text:
        return (text[1:], None) if text[:1] == "^" else (text, 0)
    name, port, *index = text.split(":", 2)
    if not index and port.isdecimal():
        return name, int(port)
    if not all(map(str.isdecimal, index)):
        raise ValueError(f"{text!r} is not the name of a tensor.")
    return name, (port, int(index[0]) if index else 0)


def check_printable(*names: str) -> None:
    """Names reach messages, profiles and logs, where control characters could drive a terminal."""
    for name in names:
        if not name.isprintable():
            raise ValueError(f"The name {name!r} contains invalid characters.")


def _add_output(node: Operation) -> None:
    """Give a stand-in one more output. Its dtype is a guess until a consumer asks for one."""
    assert isinstance(node.definition, MissingOp)
    given = node.definition.file_attrs
    hints = [given.get(name) for name in ("dtype", "out_type", "T")]
    dtype = next((hint for hint in hints if isinstance(hint, DType)), dtypes.float32)
    node.outputs.append(SymbolicTensor(node, len(node.outputs), dtype, UNKNOWN))
    node.attrs["Tout"] += (dtype,)


def output_of(node: Operation, port: Any) -> SymbolicTensor | None:
    """The output that a port names, or None."""
    op = node.definition
    if isinstance(op, MissingOp):
        if isinstance(port, tuple):
            op.ports += [port] * (port not in op.ports)
            port = op.ports.index(port)
        while len(node.outputs) <= port < _MAX_UNKNOWN_OUTPUTS:
            _add_output(node)
    elif isinstance(port, tuple):
        (name, index), start = port, 0
        if node.type != op.name:  # A call by the function's name, which names the outputs too.
            sizes = dict.fromkeys(node.attrs["f"].output_names, 1)
        else:
            sizes = {arg.name: len(arg.dtypes(node.attrs)) for arg in op.signature.outputs}
        port = len(node.outputs)
        for output, size in sizes.items():
            port = start + index if output == name and index < size else port
            start += size
    return node.outputs[port] if port < len(node.outputs) else None


def expect_dtype(tensor: SymbolicTensor, dtype: DType, reader: str) -> None:
    """Check the dtype of a tensor. The output of a stand-in takes on whichever is wanted."""
    source = tensor.op
    if isinstance(source.definition, MissingOp):
        tensor.dtype = dtype
        source.attrs["Tout"] = tuple(output.dtype for output in source.outputs)
    elif tensor.dtype is not dtype:
        raise ValueError(
            f"{reader} was passed {tensor.dtype.name} from {tensor.name}, "
            f"incompatible with expected {dtype.name}."
        )


class NodeImporter:
    """Builds nodes for a graph, which stays as it is until `commit`."""

    def __init__(
        self,
        graph: Graph,
        library: FunctionLibrary,
        given: Mapping[Edge, Any],
        prefix: str = "",
        template_values: Mapping[str, Any] | None = None,
    ) -> None:
        """`given` replaces edges. `template_values` has the AttrValue for each placeholder."""
        self.graph = graph
        self.library = library
        self.given = given
        self.prefix = prefix
        self.template_values = template_values or {}
        self.nodes: dict[str, ImportedOperation] = {}  # By their names in the file.
        self._defs: dict[str, Any] = {}
        self._edges: dict[str, list[Edge]] = {}
        self._loops: list[tuple[str, int, Edge]] = []
        self._frames: dict[str, str] = {}

    def build(self, node_defs: Sequence[Any]) -> None:
        """Make a node for each NodeDef. They may come in any order."""
        for node_def in node_defs:
            name = node_def.name
            if not name or not node_def.op:
                raise ValueError(f"Node {name!r} with op {node_def.op!r} lacks a name or an op.")
            check_printable(name, node_def.op, node_def.device)
            if name in self._defs:
                raise ValueError(f"Node {name!r} is not unique.")
            self._defs[name] = node_def
            self._edges[name] = [parse_edge(text) for text in node_def.input[:]]
        for name in self._in_order():
            self.nodes[name] = self._node(name, self._defs[name])
        for name, position, edge in self._loops:
            merge, tensor = self.nodes[name], self.tensor(edge, f"Node {name!r}")
            expect_dtype(tensor, merge.inputs[position].dtype, f"Node {name!r}")
            merge.inputs[position] = tensor

    def commit(self) -> None:
        """Add the nodes to the graph, under its open device and control scopes."""
        graph, scopes = self.graph, self.graph.scopes
        with graph._lock:
            for node in self.nodes.values():
                node.control_inputs += scopes.controls
                for device in reversed(scopes.devices):
                    node.device = device(node) if callable(device) else node.device or device
                if "_class" in node.extra_attrs:
                    peers = (self.nodes.get(str(s)[5:]) for s in node.extra_attrs["_class"])
                    node.extra_attrs["_class"] = tuple(f"loc:@{n.name}" for n in peers if n)
                node.index = len(graph.nodes)
                graph.nodes.append(node)
                graph._by_name[node.name] = node
                graph._name_counts.setdefault(node.name.lower(), 1)

    def tensor(self, edge: Edge, reader: str) -> SymbolicTensor:
        """The tensor at the start of a data edge."""
        if edge in self.given:
            return self.given[edge]
        node = self.nodes.get(edge[0])
        tensor = None if node is None or edge[1] is None else output_of(node, edge[1])
        if tensor is None:
            raise ValueError(f"{reader}: {edge[0]!r} has no output {edge[1]!r}.")
        return tensor

    def _sources(self, name: str) -> Iterator[str]:
        """The nodes that must be made before this one, and have not been."""
        for edge in self._edges[name]:
            source = edge[0]
            if source not in self.nodes and edge not in self.given:
                if source not in self._defs:
                    raise ValueError(f"Node {name!r}: Unknown input node {source!r}.")
                if not self._is_back_edge(name, edge):
                    yield source

    def _is_back_edge(self, name: str, edge: Edge) -> bool:
        is_merge = self._defs[name].op in ("Merge", "RefMerge")
        if not is_merge or edge[1] is None or edge in self.given:
            return False
        return self._defs[edge[0]].op in _BACK_EDGES

    def _in_order(self) -> Iterator[str]:
        """The file's order, except that each node comes after its inputs."""
        for root in self._defs:
            path = {} if root in self.nodes else {root: self._sources(root)}
            while path:
                name = next(reversed(path))
                source = next(path[name], None)
                if source is None:
                    yield path.popitem()[0]
                elif source in path:
                    cycle = list(path)[list(path).index(source) :]
                    raise ValueError(
                        f"The graph has a cycle of {len(cycle)} nodes, through {cycle[:5]}."
                    )
                else:
                    path[source] = self._sources(source)

    def _new_name(self, name: str) -> str:
        name = base = self.prefix + name
        while name in self.graph._by_name or (name != base and name in self._defs):
            name = self.graph._unique(base)
        return name

    def _node(self, name: str, node_def: Any) -> ImportedOperation:
        reader, op_type = f"Node {name!r}", node_def.op
        inputs: list[Any] = []
        controls = []
        for edge in self._edges[name]:
            if edge[1] is None:
                controls.append(self.given.get(edge) or self.nodes[edge[0]])
            elif op_type.endswith("Merge") and self._is_back_edge(name, edge):
                self._loops.append((name, len(inputs), edge))
                inputs.append(None)
            else:
                inputs.append(self.tensor(edge, reader))
        closes_loop = any(tensor is None for tensor in inputs)
        if closes_loop:
            first = next((tensor for tensor in inputs if tensor is not None), None)
            if first is None:
                raise ValueError(f"{reader} is in a cycle that nothing enters.")
            inputs = [first if tensor is None else tensor for tensor in inputs]
        origin = Origin(self._new_name(name), None, self.library.source)
        node = self._operation(node_def, inputs, origin)
        node.type, node.control_inputs, node.device = op_type, controls, node_def.device
        if closes_loop and node.outputs[0].contents is None:
            node.outputs[0].shape = UNKNOWN  # The shape may change from one round to the next.
        self._declare_shapes(node, node.extra_attrs.pop("_output_shapes", None))
        return node

    def _operation(self, node_def: Any, inputs: list[Any], origin: Origin) -> ImportedOperation:
        op_type = node_def.op
        try:
            if op_type in self.library:
                op, attrs, extra = self._direct_call(node_def)
            elif (found := find_op(op_type)) is not None:
                op, attrs, extra = found, *self._attrs(found, node_def)
            else:
                return self._stand_in(node_def, inputs, origin, None)
        except _REFUSALS as error:
            return self._stand_in(node_def, inputs, origin, str(error))
        _check_inputs(node_def.name, op, attrs, inputs)
        node = ImportedOperation(self.graph, op, origin.name, inputs, attrs, origin)
        node.extra_attrs = extra
        try:
            static.infer(node)
        except (*_REFUSALS, IndexError) as error:
            stand_in = self._stand_in(node_def, inputs, origin, str(error).split(": ", 1)[-1])
            for index, output in enumerate(node.outputs):
                if (tensor := output_of(stand_in, index)) is not None:
                    expect_dtype(tensor, output.dtype, "")
            return stand_in
        return node

    def _attr_values(self, node_def: Any) -> dict[str, Any]:
        attr_map = node_def.attr
        values = {key: attr_map[key] for key in attr_map}
        for key, value in values.items() if self.template_values else ():
            values[key] = self.template_values.get(value.placeholder, value)
        return values

    def _load(self, func: Any) -> Function:
        return self.library.function(func.name, self._attr_values(func))

    def _attrs(self, op: OpDef, node_def: Any) -> tuple[Attrs, Attrs]:
        """The attributes that the op declares, and the others."""
        declared, attrs, extra = op.signature.attrs, {}, {}
        for key, proto in self._attr_values(node_def).items():
            attr = declared.get(key)
            try:
                if attr is None:
                    extra[key] = read_attr(proto, self._load)
                elif attr.kind != "func" or proto.func.name or attr.default is not None:
                    value = read_attr(proto, self._load, attr.kind)
                    attrs[key] = value if attr.allowed is None else attr.normalize(value)
            except _REFUSALS as error:
                if attr is not None:
                    raise ValueError(f"attribute {key!r}: {str(error).rstrip('.')}.") from None
        attrs = op.signature.complete_attrs(attrs)
        self._adapt(op.name, node_def.name, attrs, extra)
        return attrs, extra

    def _adapt(self, op_type: str, name: str, attrs: Attrs, extra: Attrs) -> None:
        """Settle the attributes whose meaning depends on the file that they are in."""
        is_old = self.library.producer <= _LAST_WITHOUT_UNKNOWN_SHAPES
        if op_type == "Variable" or (is_old and op_type == "Placeholder"):
            attrs["shape"] = UNKNOWN if attrs["shape"] == SCALAR else attrs["shape"]
        elif op_type in ("Enter", "RefEnter"):
            frame = attrs["frame_name"]
            if frame not in self._frames:  # A second import must not join the loops of the first.
                self._frames[frame] = self.graph._unique(self.prefix + frame)
            attrs["frame_name"] = self._frames[frame]
        elif op_type == "Const" and attrs["value"].dtype != attrs["dtype"].numpy:
            raise ValueError(f"its value is {attrs['value'].dtype}, not {attrs['dtype'].name}.")
        if self.library.shared_suffix and attrs.get("shared_name", ANONYMOUS) != ANONYMOUS:
            # Without a shared name a resource belongs to its node, which in a function is copied.
            is_named = op_type in _NAMED_BY_NODE or attrs.get("use_node_name_sharing")
            if attrs["shared_name"] or is_named or not isinstance(self.graph, LibraryGraph):
                attrs["shared_name"] = (attrs["shared_name"] or name) + self.library.shared_suffix
        if extra or "f" in attrs:
            attrs |= self.library.gradient_attrs(extra.pop("_gradient_op_type", None), attrs)

    def _direct_call(self, node_def: Any) -> tuple[OpDef, Attrs, Attrs]:
        """A node whose op is the name of a function."""
        function = self.library.function(node_def.op, self._attr_values(node_def))
        op = raw.StatefulPartitionedCall
        attrs = op.signature.defaults | {
            "f": function,
            "Tin": tuple(tensor.dtype for tensor in function.inputs),
            "Tout": tuple(tensor.dtype for tensor in function.outputs),
        }
        return op, attrs | self.library.gradient_attrs(None, attrs), {}

    def _stand_in(
        self, node_def: Any, inputs: list[Any], origin: Origin, reason: str | None
    ) -> ImportedOperation:
        file_attrs = {}
        for key, proto in self._attr_values(node_def).items():
            try:
                file_attrs[key] = read_attr(proto, self._load)
            except _REFUSALS:
                continue  # This may be the very reason for the stand-in.
        attrs = {"Tin": tuple(tensor.dtype for tensor in inputs), "Tout": ()}
        op = MissingOp(node_def.op, file_attrs, reason)
        node = ImportedOperation(self.graph, op, origin.name, inputs, attrs, origin)
        node.extra_attrs = {k: file_attrs.pop(k) for k in list(file_attrs) if k.startswith("_")}
        shapes = node.extra_attrs.get("_output_shapes")
        for _ in shapes if isinstance(shapes, tuple) else range(1):
            _add_output(node)
        return node

    @staticmethod
    def _declare_shapes(node: Operation, shapes: Any) -> None:
        """Edits often leave these shapes stale, so one that cannot hold is passed over."""
        listed = [x for x in shapes if type(x) is TensorShape] if type(shapes) is tuple else ()
        for output, shape in zip(node.outputs, listed, strict=False):
            if output.dtype.is_numpy_compatible and output.shape.is_compatible_with(shape):
                output.set_shape(shape)


def _check_inputs(name: str, op: OpDef, attrs: Attrs, inputs: list[SymbolicTensor]) -> None:
    args = op.signature.inputs
    count = sum(attrs[a.number_attr] if a.number_attr else len(a.dtypes(attrs)) for a in args)
    if count != len(inputs):
        raise ValueError(f"Node {name!r}: {op.name} takes {count} inputs, but has {len(inputs)}.")
    if any(
        a.number_attr and not 0 <= attrs[a.number_attr] <= _MAX_OUTPUTS
        for a in op.signature.outputs
    ):
        raise ValueError(f"Node {name!r}: the number of its outputs is out of range.")
    wanted = [dtype for arg in args for dtype in arg.dtypes(attrs)]
    for position, (tensor, dtype) in enumerate(zip(inputs, wanted, strict=True)):
        if tensor.dtype is not dtype:
            expect_dtype(tensor, dtype, f"Input {position} of node {name!r}")
