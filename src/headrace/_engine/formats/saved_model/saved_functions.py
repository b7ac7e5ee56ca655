"""Writes the functions of a SavedModel: their bodies, arguments, captures and custom gradients."""

from __future__ import annotations

import collections
import inspect
import itertools
import warnings
from collections.abc import Callable
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.op_call import CUSTOM_GRADIENT, OpCall
from headrace._engine.core.specs import VariableSpec
from headrace._engine.core.tensor import SymbolicTensor, Tensor, TensorSpec
from headrace._engine.core.variable import Variable
from headrace._engine.formats import protos
from headrace._engine.formats.graph_export import LibraryWriter
from headrace._engine.formats.saved_model.structures import write_structure
from headrace._engine.transforms.concrete_function import ConcreteFunction, input_specs


def can_describe(value: Any) -> bool:
    """Whether a StructuredValue can hold a value."""
    try:
        write_structure(protos.StructuredValue(), value)
    except (NotImplementedError, ValueError):
        return False
    return True


def variables_as_specs(signature: Any) -> Any:
    """A trace's arguments as a file has them, where any variable of the same type may be passed."""
    serial = itertools.count()

    def described(leaf: Any) -> Any:
        if isinstance(leaf, (Variable, VariableSpec)):
            return VariableSpec(leaf.shape, leaf.dtype, leaf.trainable, next(serial))
        return leaf

    return nest.map_structure(described, signature)


def for_any_variables(concrete: ConcreteFunction) -> ConcreteFunction:
    """The trace itself, or if it has captured variables that were passed, one that takes them."""
    signature = concrete.structured_input_signature
    if concrete.traced_again and any(isinstance(x, Variable) for x in nest.flatten(signature)):
        return concrete.traced_again(variables_as_specs(signature))
    return concrete


def write_function_spec(
    proto: Any, signature: inspect.Signature, input_signature: Any = None
) -> None:
    """Fill in a FunctionSpec with the parameters of a Python function."""
    named: dict[Any, list[str]] = collections.defaultdict(list)
    defaults = {}
    for p in signature.parameters.values():
        named[max(p.kind, p.POSITIONAL_OR_KEYWORD)].append(p.name)
        if p.default is not p.empty:
            defaults[p.name] = p.default if can_describe(p.default) else None
    kind = inspect.Parameter
    args, keywords = named[kind.POSITIONAL_OR_KEYWORD], named[kind.KEYWORD_ONLY]
    spec = inspect.FullArgSpec(
        args,
        next(iter(named[kind.VAR_POSITIONAL]), None),
        next(iter(named[kind.VAR_KEYWORD]), None),
        tuple(defaults[name] for name in args if name in defaults) or None,
        keywords,
        {name: defaults[name] for name in keywords if name in defaults} or None,
        {},
    )
    write_structure(proto.fullargspec, spec)
    write_structure(proto.input_signature, input_signature)


def _spec_of(value: Any) -> Any:
    return value._type_spec if isinstance(value, (Tensor, CompositeTensor)) else value


class FunctionWriter(LibraryWriter):
    """Adds traces to a library, and describes them in a SavedObjectGraph."""

    def __init__(
        self, objects: Any, node_of: Callable[[Tensor], int], saves_gradients: bool
    ) -> None:
        """`node_of` finds the object that an eager tensor belongs to."""
        super().__init__()
        self.objects, self.node_of, self.saves_gradients = objects, node_of, saves_gradients
        self._inner_tensors: list[tuple[Any, int, str, str]] = []

    def add_concrete(self, concrete: ConcreteFunction) -> str:
        """Write a trace, and return its name in the file."""
        name = self.add(concrete.function)
        if name not in self.objects.concrete_functions:
            outputs = nest.map_structure(_spec_of, concrete.structured_outputs)
            saved = self._describe(name, concrete.structured_input_signature, outputs)
            saved.bound_inputs.extend(map(self.node_of, concrete.captured_inputs))
        return name

    def _describe(self, name: str, specs: Any, outputs: Any) -> Any:
        saved = self.objects.concrete_functions[name]
        arguments = variables_as_specs((tuple(specs[0]), dict(specs[1])))
        write_structure(saved.canonicalized_input_signature, arguments)
        write_structure(saved.output_signature, outputs)
        return saved

    def write_bare(self, proto: Any, concrete: ConcreteFunction) -> None:
        """Fill in a SavedBareConcreteFunction."""
        proto.concrete_function_name = self.add_concrete(concrete)
        specs = input_specs(concrete.structured_input_signature)
        pairs = zip(specs, concrete.inputs, strict=False)
        proto.argument_keywords.extend(spec.name or tensor.op.name for spec, tensor in pairs)
        proto.allowed_positional_arguments = len(specs)
        if concrete._python_signature is not None and concrete.structured_input_signature[0]:
            write_function_spec(proto.function_spec, concrete._python_signature)

    def write(self, proto: Any, function: Function, name: str) -> None:
        """Fill in an empty FunctionDef, and add a function for each of its custom gradients."""
        marked = [n for n in function.nodes if CUSTOM_GRADIENT in n.attrs and n.type == "IdentityN"]
        traced = {node.name: self._trace_gradient(node, function) for node in marked}
        read = [t for each in traced.values() if each for t in each.captured_inputs]
        targets = function.targets + [t.op for t in read if isinstance(t, SymbolicTensor)]
        if read:
            attrs = function.attrs
            function = Function(name, function.graph, function.inputs, function.outputs, targets)
            function.attrs = attrs
        super().write(proto, function, name)
        pairs = zip(function.inputs, proto.signature.input_arg, strict=True)
        arguments = {id(tensor): f"{arg.name}:0" for tensor, arg in pairs}
        for node_def in proto.node_def if traced else ():
            if node_def.name in traced:
                # If no function is registered under this name, asking for the gradient fails.
                op_type = f"CustomGradient-{name}-{node_def.name}"
                node_def.attr["_gradient_op_type"].s = op_type.encode()
                if (gradient := traced[node_def.name]) is not None:
                    self._register(op_type, gradient, name, arguments)

    def _trace_gradient(self, node: Operation, function: Function) -> ConcreteFunction | None:
        if not self.saves_gradients:
            return None
        graph = FuncGraph("custom_gradient", captures_any_graph=True)
        specs = [TensorSpec(*(t.contents or (t.shape, t.dtype))) for t in node.outputs]
        try:
            with graph.as_default():
                upstream = [graph.add_argument(spec, "result_grads") for spec in specs]
                needed = [True] * len(node.inputs)
                call = OpCall(node.definition, node.inputs, node.outputs, node.attrs, needed)
                results = node.attrs[CUSTOM_GRADIENT](call, *upstream)
                results = [g if g is None else graph.capture(convert_to_tensor(g)) for g in results]
                backward = graph.finish(g for g in results if g is not None)
            captured = [_seen_from(function, tensor) for tensor in graph.external_captures]
        except Exception as error:
            warnings.warn(f"The custom gradient of {node.name} is not saved: {error}", stacklevel=2)
            return None
        return ConcreteFunction(backward, captured, ((None, *specs), {}), results)

    def _register(
        self, op_type: str, gradient: ConcreteFunction, owner: str, arguments: Any
    ) -> None:
        name = self.add(gradient.function)
        self.proto.registered_gradients.add(gradient_func=name, registered_op_type=op_type)
        outputs = nest.map_structure(_spec_of, gradient.structured_outputs)
        saved = self._describe(name, gradient.structured_input_signature, outputs)
        for position, tensor in enumerate(gradient.captured_inputs):
            is_inner = isinstance(tensor, SymbolicTensor)
            saved.bound_inputs.append(0 if is_inner else self.node_of(tensor))
            if isinstance(tensor, SymbolicTensor):
                self._inner_tensors.append(
                    (saved, position, owner, arguments.get(id(tensor), tensor.name))
                )

    def add_captured_tensors(self) -> None:
        """Add an object for each tensor of a function that its gradient reads. These come last."""
        for saved, position, function, tensor in self._inner_tensors:
            saved.bound_inputs[position] = len(self.objects.nodes)
            self.objects.nodes.add(captured_tensor={"name": tensor, "concrete_function": function})


def _seen_from(function: Function, tensor: Tensor) -> Tensor:
    """A tensor as the function has it, if it is not an eager one."""
    if not isinstance(tensor, SymbolicTensor) or tensor.graph is function.graph:
        return tensor
    for outer, inner in getattr(function.graph, "captures", ()):
        if outer is tensor:
            return inner
    raise ValueError(f"it reads {tensor.name} from outside its branch or loop.")
