"""One trace of a Python function, and calls to it."""

from __future__ import annotations

import functools
import inspect
import re
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import dtypes, hooks, nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor, convert_to_tensor_or_composite
from headrace._engine.core.devices import placement
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.replay import replay_with_effects
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.specs import VariableSpec
from headrace._engine.core.state import state
from headrace._engine.core.tensor import Contents, EagerTensor, Tensor, TensorSpec
from headrace._engine.core.trackable import Trackable
from headrace._engine.core.variable import Variable
from headrace._engine.transforms import legacy
from headrace._engine.transforms.trace_key import declared_type, is_taken_apart, weakened

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def safe_name(name: Any) -> str:
    """A Python name or dict key, made fit to name a node."""
    return re.sub(r"[^A-Za-z0-9_.]+", "_", str(name)).strip("_") or "arg"


def input_specs(structure: Any) -> list[Any]:
    """The spec of each input that a signature gives its function."""
    leaves = nest.flatten(structure, expand_composites=True)
    return [leaf for leaf in leaves if isinstance(leaf, (TensorSpec, VariableSpec))]


class _VariableArgument(Variable):
    """Stands, in a trace, for whichever variable a call passes."""

    def __init__(self, graph: FuncGraph, spec: VariableSpec, name: str) -> None:
        self.handle = graph.add_argument(TensorSpec((), dtypes.resource), name)
        self.handle.contents = Contents(spec.shape, spec.dtype)
        self.name, self.trainable = self.handle.name, spec.trainable
        self.shape, self.dtype = spec.shape, spec.dtype


def placeholders(graph: FuncGraph, structure: Any, name: str) -> Any:
    """Replace each TypeSpec in a structure by new arguments of `graph`."""

    def argument(spec: Any) -> Any:
        if isinstance(spec, TensorSpec):
            return graph.add_argument(spec, safe_name(spec.name or name))
        if isinstance(spec, VariableSpec):
            return _VariableArgument(graph, spec, safe_name(name))
        if isinstance(spec, TypeSpec):
            return spec._from_components(placeholders(graph, spec._component_specs, name))
        declared = declared_type(spec)
        return spec if declared is None else declared.placeholder_value(None)

    leaves = nest.flatten(structure)
    if not any(isinstance(x, TypeSpec) or declared_type(x) is not None for x in leaves):
        return structure  # The function may mean to change this very list or dict.
    return nest.map_structure(argument, structure)


def as_output(value: Any) -> Any:
    """A function's result as a tensor, a composite tensor or None."""
    if value is None or isinstance(value, Operation):
        return None
    try:
        return convert_to_tensor_or_composite(value)
    except (TypeError, ValueError):
        raise TypeError(
            "A traced function must return tensors, composite tensors, None or values that "
            f"convert to tensors, but it returned a {type(value).__name__}."
        ) from None


def fit(spec: Any, value: Any, name: str) -> Any:
    """Convert `value` to what a part of a signature asks for, or raise TypeError."""
    if nest.is_nested(spec):
        try:
            parts = nest.flatten_up_to(spec, value, check_types=False)
        except (TypeError, ValueError) as error:
            raise TypeError(f"Argument {name!r} does not match the signature: {error}") from None
        fitted = [fit(s, part, name) for s, part in zip(nest.flatten(spec), parts, strict=True)]
        return nest.pack_sequence_as(spec, fitted)
    if isinstance(spec, TensorSpec) and not isinstance(value, (Tensor, CompositeTensor, TypeSpec)):
        try:
            value = convert_to_tensor(value, dtype_hint=spec.dtype)
        except ValueError as error:
            raise TypeError(f"Argument {name!r} must be a {spec}: {error}") from None
    if isinstance(spec, VariableSpec) and isinstance(value, Variable):
        if spec.dtype is value.dtype and spec.shape.is_compatible_with(value.shape):
            return value._accessed()
        matches = False
    elif isinstance(spec, TypeSpec):
        matches = spec.is_compatible_with(value)
    elif spec is not value and type(spec) is type(value) and declared_type(spec) is not None:
        matches = declared_type(value).is_subtype_of(declared_type(spec))
    else:
        matches = spec is value or (not hasattr(value, "__tf_tensor__") and spec == value)
    if not matches and hasattr(spec, "_should_act_as_resource_variable"):
        raise TypeError(
            f"Argument {name!r} must be the variable that the function was traced with, "
            f"{spec.name!r}. Call the tf.function itself to use another."
        )
    if not matches:
        shown = getattr(value, "_type_spec", value)
        raise TypeError(f"Argument {name!r} must be {spec!r}, but it is {shown!r}.")
    return value


class ConcreteFunction(Trackable):
    """A traced function for one combination of argument types."""

    trace_context: tuple[Any, ...] = ()
    traced_again: Callable[..., ConcreteFunction] | None = None  # In the context of its caller.

    def __init__(
        self,
        function: Function,
        captured_inputs: Sequence[Tensor],
        structured_input_signature: Arguments,
        structured_outputs: Any,
        variables: Sequence[Any] = (),
        python_signature: inspect.Signature | None = None,
    ) -> None:
        """The function's inputs are the signature's tensors in flat order, then the captures."""
        self.function = function
        self.captured_inputs = list(captured_inputs)
        self._specs = lambda: structured_input_signature
        self.structured_outputs = structured_outputs
        self.variables = variables
        self._python_signature = python_signature
        self._output_leaves = nest.flatten(structured_outputs, expand_composites=True)
        self._output_dtypes = [tensor.dtype for tensor in function.outputs]

    structured_input_signature = property(lambda self: self._specs())
    name = property(lambda self: self.function.name.encode())
    graph = property(lambda self: self.function.graph)
    inputs = property(lambda self: self.function.inputs)
    outputs = property(lambda self: self.function.outputs)
    trainable_variables = property(lambda self: tuple(v for v in self.variables if v.trainable))

    @property
    def variables(self) -> tuple[Any, ...]:
        """The variables that the function reads."""
        return tuple([each for each in self._variables() if each is not None])

    @variables.setter
    def variables(self, variables: Sequence[Any]) -> None:
        self._variables = lambda: variables

    def let_go_of(self, arguments: Sequence[Any]) -> None:
        """Stop keeping some arguments alive, since the trace is dropped when one of them dies."""
        self._specs = self.graph.signature = weakened(self._specs(), arguments)
        self._variables = weakened(self.variables, arguments)
        self.graph.variables_read = weakref.WeakValueDictionary(self.graph.variables_read)

    @property
    def function_def(self) -> Any:
        """The function as a FunctionDef."""
        return hooks.to_proto("function_def", self.function)

    @property
    def output_shapes(self) -> Any:
        """The static shape of each output."""
        return nest.map_structure(lambda x: getattr(x, "shape", None), self.structured_outputs)

    @property
    def output_dtypes(self) -> Any:
        """The dtype of each output."""
        return nest.map_structure(lambda x: getattr(x, "dtype", None), self.structured_outputs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            tensors = self._match_structure(args, kwargs)
        except TypeError:
            tensors = self._match_flat(args, kwargs)
            if tensors is None:
                raise
        return self.call_flat(tensors or [])

    def _match_structure(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        specs, keyword_specs = self.structured_input_signature
        names = argument_names(self._python_signature, len(specs))
        expected = dict(zip(names, specs, strict=True)) | dict(sorted(keyword_specs.items()))
        if len(args) > len(specs):
            raise TypeError(f"{self} takes {len(specs)} positional arguments, got {len(args)}.")
        given = dict(zip(names, args, strict=False))
        for name in kwargs:
            if name in given or name not in expected:
                raise TypeError(f"{self} got an unexpected or repeated argument {name!r}.")
        given |= kwargs
        tensors = []
        for name, spec in expected.items():
            if name in given:
                tensors += tensors_of(fit(spec, given[name], name))
            elif any(isinstance(leaf, TypeSpec) for leaf in nest.flatten(spec)):
                raise TypeError(f"{self} is missing the argument {name!r}.")
        return tensors

    def _match_flat(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor] | None:
        """Arguments may also be the input tensors themselves, in order or by their names."""
        inputs = self.inputs[: len(self.inputs) - len(self.captured_inputs)]
        specs = input_specs(self.structured_input_signature)
        names = [spec.name or tensor.op.name for spec, tensor in zip(specs, inputs, strict=True)]
        if len(args) > len(names) or sorted(kwargs) != sorted(names[len(args) :]):
            return None
        values = [*args, *(kwargs[name] for name in names[len(args) :])]
        return [fit(*row) for row in zip(specs, values, names, strict=True)]

    def _captures(self) -> list[Tensor]:
        return self.captured_inputs

    @functools.cached_property
    def _needs_placing(self) -> bool:
        return hooks.needs_placing(self.function)

    @functools.cached_property
    def _taped_calls(self) -> Any:
        from headrace._engine.transforms.taped_calls import TapedCalls  # Heavy, and often unneeded.

        return TapedCalls(legacy.replayable(self.function))

    @property
    def _wants_xla(self) -> bool:
        return self.function.attrs.get("_XlaMustCompile") or self.graph.wants_xla

    def call_flat(self, tensors: Sequence[Tensor]) -> Any:
        """Call with the argument tensors in flat order, which the caller has checked."""
        inputs = [*tensors, *self._captures()]
        if state.graph is None and not state.recorders:
            if placement.is_active or self._needs_placing:
                return self._nested(hooks.place_call(self.function, inputs))
            results = self.function.run([*map(value_of, inputs)])
            return self._nested(list(map(EagerTensor, results, self._output_dtypes)))
        # Inlining lets graphs and tapes see every op, so calls need no gradient rule.
        if state.graph is not None and self._wants_xla:
            state.graph.ask_for_xla()
        for variable in self.variables:
            variable._accessed()
        for recorder in state.recorders:
            if hasattr(recorder, "function_called"):
                recorder.function_called(self)
        is_on_cpu = state.graph is None and not (placement.is_active or self._needs_placing)
        if is_on_cpu and (taped := self._taped_calls.call(inputs)) is not None:
            return self._nested(taped)
        with op_scope(None, safe_name(getattr(self.graph, "name", "function"))):
            outputs, effects = replay_with_effects(legacy.replayable(self.function), inputs)
        return effects if self.structured_outputs is None else self._nested(outputs)

    def _nested(self, outputs: list[Tensor]) -> Any:
        if isinstance(self.structured_outputs, Tensor):
            return outputs[0]
        remaining = iter(outputs)
        leaves = [None if leaf is None else next(remaining) for leaf in self._output_leaves]
        return nest.pack_sequence_as(self.structured_outputs, leaves, expand_composites=True)

    def add_to_graph(self, g: Any = None, overwrite: bool = False) -> None:
        """Nothing to do: a graph gets a function, with its gradient, by calling it."""

    add_gradient_functions_to_graph = add_to_graph

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        """The parameters and, if `verbose`, the results."""
        results = nest.map_structure(lambda x: getattr(x, "_type_spec", x), self.structured_outputs)
        return f"{self} -> {results}" if verbose else repr(self)

    def __repr__(self) -> str:
        specs, keyword_specs = self.structured_input_signature
        named = dict(zip(argument_names(self._python_signature, len(specs)), specs, strict=True))
        parameters = ", ".join(f"{k}: {spec}" for k, spec in (named | keyword_specs).items())
        return f"<ConcreteFunction {self.function.name}({parameters})>"


def tensors_of(structure: Any) -> list[Tensor]:
    """The tensors among the leaves and components of a structure."""
    leaves = [x for x in nest.flatten(structure) if isinstance(x, Tensor) or is_taken_apart(x)]
    return [leaf for leaf in nest.flatten(leaves, True) if isinstance(leaf, Tensor)]


def argument_names(signature: inspect.Signature | None, count: int) -> list[str]:
    """The names of the first `count` positional arguments."""
    parameters = signature.parameters.values() if signature else ()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [f"args_{index}" for index in range(count - len(names))])[:count]


def trace(
    name: str,
    python_function: Callable[..., Any],
    specs: Arguments,
    python_signature: inspect.Signature | None = None,
) -> ConcreteFunction:
    """Call a Python function with placeholders for the TypeSpecs among its arguments."""
    graph = FuncGraph(safe_name(name))
    names = argument_names(python_signature, len(specs[0]))
    with graph.as_default():
        args = [placeholders(graph, *pair) for pair in zip(specs[0], names, strict=True)]
        keywords = {key: placeholders(graph, specs[1][key], key) for key in sorted(specs[1])}
        result = python_function(*args, **keywords)
        graph.control_outputs += [x for x in nest.flatten(result) if isinstance(x, Operation)]
        result = nest.map_structure(as_output, result)
        leaves = nest.flatten(result, expand_composites=True)
        leaves = [None if leaf is None else raw.Identity(leaf) for leaf in leaves]
        result = nest.pack_sequence_as(result, leaves, expand_composites=True)
        function = graph.finish(leaf for leaf in leaves if leaf is not None)
    graph.signature, graph.structured_outputs = lambda: specs, result
    variables = [each for each in graph.variables if not isinstance(each, _VariableArgument)]
    return ConcreteFunction(
        function, graph.external_captures, specs, result, variables, python_signature
    )
