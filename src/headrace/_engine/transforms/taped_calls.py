"""Calls of a trace under an eager tape, as one compiled forward pass and one backward pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.function import Function
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import CUSTOM_GRADIENT, OpCall
from headrace._engine.core.replay import replay
from headrace._engine.core.state import paused_recording, state
from headrace._engine.core.tensor import EagerTensor, Tensor
from headrace._engine.transforms.backprop import is_differentiable
from headrace._engine.transforms.control.backward import BackwardGraph, Forward
from headrace._engine.transforms.graph_gradients import graph_backprop
from headrace._engine.transforms.tape import GradientTape

_CALLS_BEFORE_SPLITTING = 2  # Splitting costs several calls, so it waits to see them recur.


def _run(function: Function, inputs: Sequence[Tensor]) -> list[Tensor]:
    results = function.run([*map(value_of, inputs)])
    return [EagerTensor(x, like.dtype) for x, like in zip(results, function.outputs, strict=True)]


def _is_plain(function: Function) -> bool:
    """Whether its gradient is the same graph at each call, and calls no code of the user's."""
    return all(
        CUSTOM_GRADIENT not in node.attrs
        and "_gradient_op_type" not in node.attrs
        and "PyFunc" not in node.type
        and all(map(_is_plain, node.functions()))
        for node in function.nodes
    )


class _Split:
    """A function that also returns what its gradient reads, and that gradient."""

    def __init__(self, function: Function, inputs: Sequence[Tensor], watched: list[int]) -> None:
        forward = Forward(function, inputs)
        (self._target,) = (i for i, x in enumerate(function.outputs) if is_differentiable(x))
        target, sources = forward.outputs[self._target], [forward.inputs[i] for i in watched]
        graph = BackwardGraph(f"{forward.graph.name}_grad", forward, {})
        with graph.as_default():
            gradients = graph_backprop([target], [graph.add_argument(target)], sources)
            leaves = [x for x in nest.flatten(gradients, True) if x is not None]
            self._backward = graph.finish(leaves)
        self._watched, self._gradients, self._count = watched, gradients, len(function.outputs)
        self._constants = graph.external_captures
        # The backward pass takes its arguments from the call's inputs, followed by its results.
        places = {id(x): i for i, x in enumerate([*forward.inputs, *forward.outputs])}
        for tensor, _ in graph.saved:
            if id(tensor) not in places:
                places[id(tensor)] = len(forward.inputs) + len(forward.outputs)
                forward.outputs.append(tensor)
        self._places = [places[id(tensor)] for tensor, _ in graph.saved]
        self._forward = forward.function()

    def call(self, tape: GradientTape, inputs: Sequence[Tensor]) -> list[Tensor]:
        results = _run(self._forward, inputs)
        known = [*inputs, *results]
        saved = [known[place] for place in self._places]
        attrs = {CUSTOM_GRADIENT: lambda call, upstream: self._gradient(call, upstream, saved)}
        tape.record(
            raw.Identity, [inputs[i] for i in self._watched], [results[self._target]], attrs
        )
        return results[: self._count]

    def _gradient(self, call: OpCall, upstream: Any, saved: list[Tensor]) -> list[Any]:
        args = [convert_to_tensor(upstream), *saved, *self._constants]
        is_observed = state.graph is not None or state.recorders
        results = iter((replay if is_observed else _run)(self._backward, args))
        leaves = [None if x is None else next(results) for x in nest.flatten(self._gradients, True)]
        return nest.pack_sequence_as(self._gradients, leaves, True)


class TapedCalls:
    """The splits of one function, for each set of inputs that a tape has watched."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._splits: dict[tuple[int, ...], _Split | None] = {}
        # With several results, zeros would have to stand in for the gradients of unused ones.
        results = [x for x in function.outputs if is_differentiable(x)]
        has_one_result = len(results) == 1 and results[0].dtype.is_floating
        self._suits = has_one_result and _is_plain(function)
        self._calls = 0

    def call(self, inputs: Sequence[Tensor]) -> list[Tensor] | None:
        """The outputs of an eager call, or None if its recorders have to see each op."""
        tape, *others = state.recorders
        # A second tape, or a persistent one, may differentiate the gradient.
        if not self._suits or others or type(tape) is not GradientTape or tape._persistent:
            return None
        self._calls += 1
        if self._calls <= _CALLS_BEFORE_SPLITTING:
            return None
        watched = tuple([i for i, x in enumerate(inputs) if id(x) in tape._tracked])
        if not watched:
            return _run(self._function, inputs)
        if watched not in self._splits:
            self._splits[watched] = self._split(inputs, list(watched))
        split = self._splits[watched]
        return None if split is None else split.call(tape, inputs)

    def _split(self, inputs: Sequence[Tensor], watched: list[int]) -> _Split | None:
        if any(inputs[i].dtype is dtypes.variant for i in watched):
            return None
        try:
            with paused_recording():
                return _Split(self._function, inputs, watched)
        except (LookupError, NotImplementedError, TypeError, ValueError):
            return None  # Op by op, this is an error only if the gradient is asked for.
