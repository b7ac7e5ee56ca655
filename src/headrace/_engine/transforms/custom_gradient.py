"""Functions that bring their own gradient."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import (
    convert_to_tensor,
    convert_to_tensor_or_composite,
    is_tensor,
)
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import CUSTOM_GRADIENT, OpCall
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import Tensor
from headrace._engine.core.variable import Variable
from headrace._engine.ops._rules import zeros_like
from headrace._engine.transforms.backprop import is_differentiable, source_tensor
from headrace._engine.transforms.tape import GradientTape


class _VariableWatcher:
    """A recorder that only collects the trainable variables that are read."""

    def __init__(self) -> None:
        self.variables: dict[int, Any] = {}

    def record(self, op: Any, inputs: Any, outputs: Any, attrs: Any) -> None:
        pass

    def variable_accessed(self, variable: Any) -> None:
        if variable.trainable:
            self.variables.setdefault(id(variable), variable)


def _takes_variables(function: Callable[..., Any]) -> bool:
    parameters = inspect.signature(function).parameters
    return "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def with_gradient(
    outputs: Sequence[Tensor], sources: Sequence[Tensor], backward: Callable[..., Sequence[Any]]
) -> list[Tensor]:
    """Copies of `outputs` whose gradients go to `sources`, as `backward(*upstream)` says."""
    count = len(outputs)

    def rule(call: OpCall, *upstream: Any) -> list[Any]:
        filled = [
            zeros_like(output) if gradient is None and is_differentiable(output) else gradient
            for output, gradient in zip(call.outputs[:count], upstream, strict=False)
        ]
        return [None] * count + list(
            backward(*[g if g is None else convert_to_tensor(g) for g in filled])
        )

    attrs: dict[str, Any] = {CUSTOM_GRADIENT: rule}
    return raw.IdentityN([*outputs, *sources], **attrs)[:count]


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorator for a function that returns its result and a function for its gradient.

    The gradient function takes one upstream gradient per result and returns one gradient per
    positional argument. If `f` reads variables it also takes `variables`, and returns
    `(argument_gradients, variable_gradients)`.
    """
    if f is None:
        return custom_gradient

    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        if state.graph is not None:
            args = nest.map_structure(_as_graph_argument, args)
        inputs = nest.flatten(args, expand_composites=True)
        watcher = _VariableWatcher()
        with override(state, recorders=(*state.recorders, watcher)):
            result, gradient_function = f(*args, **kwargs)
        variables = [v for key, v in watcher.variables.items() if key not in map(id, inputs)]
        if variables and not _takes_variables(gradient_function):
            raise TypeError(
                "@tf.custom_gradient grad_fn must accept keyword argument 'variables', since "
                f"the function uses variables: {[variable.name for variable in variables]}."
            )

        def backward(*upstream: Any) -> list[Any]:
            if variables:
                of_inputs, of_variables = gradient_function(*upstream, variables=variables)
                if len(of_variables) != len(variables):
                    raise ValueError("grad_fn must return one gradient for each variable.")
            else:
                of_inputs, of_variables = gradient_function(*upstream), []
            flat = nest.flatten(of_inputs)
            if len(flat) != len(inputs):
                flat = flat if len(flat) == sum(map(is_tensor, inputs)) else []
                if not flat:
                    raise ValueError(f"grad_fn must return {len(inputs)} gradients, one per input.")
                return [*flat, *of_variables]
            return [g for g, x in zip(flat, inputs, strict=True) if is_tensor(x)] + [*of_variables]

        result = nest.map_structure(convert_to_tensor_or_composite, result)
        sources = [source_tensor(x) for x in inputs + variables if is_tensor(x)]
        outputs = with_gradient(nest.flatten(result, True), sources, backward)
        return nest.pack_sequence_as(result, outputs, expand_composites=True)

    return decorated


def _as_graph_argument(value: Any) -> Any:
    numeric = isinstance(value, (int, float, np.number, np.ndarray)) and not isinstance(value, bool)
    # A wrapper of a variable, such as Keras's, is read here: it is an argument, not a closure.
    wraps_tensor = hasattr(value, "__tf_tensor__") and not isinstance(
        value, (Variable, CompositeTensor)
    )
    return convert_to_tensor(value) if numeric or wraps_tensor else value


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `f` so that its intermediate values are computed again for the gradient, not kept."""

    @custom_gradient
    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        # Only the listeners for variables stay, so no tape holds on to the intermediates.
        watchers = tuple(each for each in state.recorders if isinstance(each, _VariableWatcher))
        with override(state, recorders=watchers):
            result = f(*args, **kwargs)
        for variable in watchers[-1].variables.values():
            variable._accessed()

        def backward(*upstream: Any, variables: Any = None) -> Any:
            with GradientTape() as tape:
                copies = nest.map_structure(lambda x: raw.Identity(x) if is_tensor(x) else x, args)
                sources = [x for x in nest.flatten(copies) if is_tensor(x)]
                tape.watch(sources + list(variables or ()))
                again = f(*copies, **kwargs)
            both = tape.gradient(again, (sources, list(variables or ())), list(upstream), "zero")
            return both if variables else both[0]

        return result, backward

    return wrapped


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `f` so that its gradient is that of the identity."""

    @custom_gradient
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        def backward(*upstream: Any, variables: Any = None) -> Any:
            return (upstream, [None] * len(variables)) if variables else upstream

        return f(*args, **kwargs), backward

    return wrapped
