"""Reads the functions of a FunctionDefLibrary, each when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from headrace._engine.core import dtypes, errors, nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import DType
from headrace._engine.core.function import Function
from headrace._engine.core.locks import new_lock
from headrace._engine.core.op_call import CUSTOM_GRADIENT, OpCall
from headrace._engine.core.replay import replay
from headrace._engine.core.shape import SCALAR, UNKNOWN, TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.core.tensor import Contents, TensorSpec
from headrace._engine.formats.attr_values import read_attr
from headrace._engine.formats.node_import import (
    Edge,
    LibraryGraph,
    NodeImporter,
    check_printable,
    expect_dtype,
    parse_edge,
)
from headrace._engine.transforms import legacy
from headrace._engine.transforms.legacy.flow import MAX_NESTING

GRAPH_VERSION = 2474  # The version of the GraphDef format that we read and write.
MAX_INLINED_NODES = 10**7  # A short file can call each of its functions twice from the next.


class LoadedFunction(Function):
    """A function from a file. Its inputs are placeholders with the names of its arguments."""

    output_names: list[str]
    saved_gradient: Callable[[], Function] | None = None  # Loads what the file gives as such.
    depth = 1
    inlined_size = 0


class FunctionLibrary:
    """The functions of a file by name: `library["f"]` is a core Function."""

    def __init__(self, proto: Any, producer: int = GRAPH_VERSION, source: object = None) -> None:
        """`producer` is the GraphDef's version. `source` becomes that of every node's Origin."""
        self.producer = producer
        self.source = source
        self.definitions = {each.signature.name: each for each in proto.function}
        # The function for each name that a node may give as its `_gradient_op_type`.
        self.registered_gradients = {
            each.registered_op_type: each.gradient_func for each in proto.registered_gradients
        }
        # Calls such a function. A SavedModel's loader replaces this, since it knows the captures.
        self.call_gradient: Callable[[str, list[Any]], Any] = self._call_gradient
        self.shared_suffix = ""  # Goes on the names of resources, to keep them from other users.
        self._gradients = {each.function_name: each.gradient_func for each in proto.gradient}
        self._loaded: dict[Any, LoadedFunction] = {}
        self._loading: list[str] = []
        self._lock = new_lock()

    def __contains__(self, name: str) -> bool:
        return name in self.definitions

    def __iter__(self) -> Iterator[str]:
        return iter(self.definitions)

    def __getitem__(self, name: str) -> LoadedFunction:
        return self.function(name, {})

    def function(self, name: str, attr_values: Mapping[str, Any]) -> LoadedFunction:
        """A function, with the AttrValues for the attributes that its signature declares."""
        if name not in self.definitions:
            raise ValueError(f"The file has no function named {name!r}.")
        definition = self.definitions[name]
        values = {
            a.name: attr_values.get(a.name, a.default_value) for a in definition.signature.attr
        }
        key = (name, *(value.SerializeToString() for value in values.values()))
        with self._lock:
            if key not in self._loaded:
                if name in self._loading:
                    raise NotImplementedError(f"The function {name!r} calls itself.")
                self._check_limits(name, len(self._loading) + 1, 0)
                self._loading.append(name)
                try:
                    self._loaded[key] = self._read(definition, values)
                finally:
                    self._loading.pop()
            return self._loaded[key]

    def _check_limits(self, name: str, depth: int, size: int) -> None:
        if depth > MAX_NESTING or size > MAX_INLINED_NODES:
            raise errors.ResourceExhaustedError.of(
                f"{self.source or 'The graph'}: the function {name!r} exceeds the limit of "
                f"{MAX_NESTING} nested functions, or of {MAX_INLINED_NODES} nodes with its calls."
            )

    def _read(self, definition: Any, values: Mapping[str, Any]) -> LoadedFunction:
        signature, name = definition.signature, definition.signature.name
        check_printable(name, *[arg.name for arg in signature.input_arg])
        graph = LibraryGraph(name)
        given: dict[Edge, Any] = {}
        for index, arg in enumerate(signature.input_arg):
            spec = _argument_spec(definition, index, _dtype_of(arg, values))
            given[arg.name, 0] = tensor = graph.add_argument(spec, arg.name)
            given[arg.name, None] = tensor.op
        importer = NodeImporter(graph, self, given, template_values=values)
        importer.build(definition.node_def)
        importer.commit()
        for arg in signature.output_arg:
            reader = f"Output {arg.name!r} of {name}"
            graph.outputs.append(
                importer.tensor(parse_edge(definition.ret.get(arg.name, "")), reader)
            )
            expect_dtype(graph.outputs[-1], _dtype_of(arg, values), reader)
        for target in sorted(set(definition.control_ret.values())):
            if target not in importer.nodes:
                raise ValueError(f"The function {name!r} has no node named {target!r}.")
            graph.control_outputs.append(importer.nodes[target])
        function = LoadedFunction(
            name, graph, graph.arguments, graph.outputs, graph.control_outputs
        )
        callees: list[Any] = [callee for node in graph.nodes for callee in node.functions()]
        depth = 1 + max((callee.depth for callee in callees), default=0)
        size = len(graph.nodes) + sum(callee.inlined_size for callee in callees)
        self._check_limits(name, depth, size)
        if legacy.has_old_flow(function):  # Calls and gradients copy functions node by node.
            new = legacy.rewritten(function)
            function = LoadedFunction(name, new.graph, new.inputs, new.outputs, new.targets)
        function.depth, function.inlined_size = depth, size
        if name in self._gradients:
            function.saved_gradient = lambda: self[self._gradients[name]]
        function.output_names = [arg.name for arg in signature.output_arg]
        function.attrs = {
            key: read_attr(value, str)
            for key, value in definition.attr.items()
            if value.WhichOneof("value") in ("b", "i", "f", "s")
        }
        return function

    def gradient_attrs(self, override: str | None, attrs: Attrs) -> Attrs:
        """The private attributes that give a node the gradient which the file asks for."""
        if override in self.registered_gradients:
            return {CUSTOM_GRADIENT: self._rule(self.registered_gradients[override], False)}
        called = attrs.get("f")
        if isinstance(called, Function) and called.name in self._gradients:
            return {CUSTOM_GRADIENT: self._rule(self._gradients[called.name], True)}
        # TensorFlow marks each call with a name that only stood for the ordinary gradient.
        if override is None or override.startswith("PartitionedCall"):
            return {}
        return {"_gradient_op_type": override}

    def _call_gradient(self, name: str, upstream: list[Any]) -> Any:
        if len(self[name].inputs) != len(upstream):
            raise LookupError(f"The gradient {name!r} needs tensors that only a SavedModel names.")
        return replay(self[name], upstream)

    def _rule(self, name: str, takes_inputs: bool) -> Callable[..., Any]:
        def gradient(call: OpCall, *upstream: Any) -> list[Any]:
            from headrace._engine.transforms.backprop import zero_gradient

            pairs = zip(call.outputs, upstream, strict=True)
            dense = [zero_gradient(y) if g is None else convert_to_tensor(g) for y, g in pairs]
            if takes_inputs:
                return replay(self[name], [*call.inputs, *dense])
            # The op is an IdentityN of a function's results, then its arguments.
            results = nest.flatten(self.call_gradient(name, dense))
            return [None] * (len(call.inputs) - len(results)) + results

        return gradient


def _dtype_of(arg: Any, values: Mapping[str, Any]) -> DType:
    if arg.number_attr or arg.type_list_attr:
        raise NotImplementedError(f"The function argument {arg.name!r} is a list.")
    return dtypes.as_dtype(values[arg.type_attr].type if arg.type_attr in values else arg.type)


def _argument_spec(definition: Any, index: int, dtype: DType) -> Any:
    attrs = definition.arg_attr[index].attr if index in definition.arg_attr else {}

    def listed(attr_map: Any, key: str) -> Any:
        return read_attr(attr_map[key], str) if key in attr_map else ()

    shapes = listed(attrs, "_output_shapes") or listed(definition.attr, "_input_shapes")[index:]
    spec: Any = TensorSpec(shapes[0] if shapes else UNKNOWN, dtype)
    if dtype is dtypes.resource:
        held = [(h.shape, h.dtype) for h in definition.signature.input_arg[index].handle_data]
        held = held or [
            *zip(listed(attrs, "_handle_shapes"), listed(attrs, "_handle_dtypes"), strict=False)
        ]
        if len(held) == 1:
            spec.contents = Contents(TensorShape(held[0][0]), dtypes.as_dtype(held[0][1]))
        spec.shape = SCALAR if len(held) == 1 else UNKNOWN
    return spec
