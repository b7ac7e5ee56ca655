"""Turns a function into a callable on arrays, which interprets at first and plans what recurs."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu.interpreter import Interpreter, outer_loops
from headrace._engine.backends.cpu.lowering import find_lowering
from headrace._engine.compiler.pipeline import optimize, specialize
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.hooks import Runner

_MAX_PLANS = 64
_MAX_COUNTED_SHAPES = 1024
_MAX_SPLITS = 4  # How many data-dependent sizes in a row get plans for what follows them.
_CALLS_PER_PLAN = 4


def _needs_python(node: Operation) -> bool:
    """Whether a node, or one inside it, works on arrays of data and has no native form."""
    if functions := node.functions():
        return any(_needs_python(inner) for function in functions for inner in function.nodes)
    if any(tensor.dtype.numpy.hasobject for tensor in (*node.inputs, *node.outputs)):
        return False  # The planner has rules of its own for variables and lists.
    # Shape arithmetic needs no native form, since a plan folds it.
    data = [x for x in node.inputs if x.dtype.is_floating and x.shape.rank and x.op.type != "Const"]
    return bool(data and node.outputs) and find_lowering(node.type) is None


def _may_loop_natively(function: Function) -> bool:
    """Whether there is a loop that a plan would speed up. One in Python plans its own body."""
    return not all(map(_needs_python, outer_loops(function)))


class _Runner:
    """What a function's native dispatcher calls when it has no plan."""

    def __init__(self, function: Function, splits: int) -> None:
        self._function = optimize(function)
        self._splits = splits
        self._calls: dict[bytes, int] = {}
        self._plans_made = 0
        # One call of a loop may be a whole program, so it does not wait for a second.
        self._first_threshold = 1 if _may_loop_natively(self._function) else 2
        self.dispatcher = _native.Dispatcher({}, self._miss, ())

    @functools.cached_property
    def _interpreter(self) -> Interpreter:
        function = self._function
        return Interpreter.of_nodes(function.inputs, function.nodes, function.outputs)

    def _miss(self, key: bytes | None, arrays: list[np.ndarray]) -> Sequence[np.ndarray]:
        if key is None:
            return self._interpreter(arrays)
        calls = self._calls.get(key, 0) + 1
        # The more shapes a function has had, the more often a new one must recur to pay for a plan.
        if calls < self._first_threshold + _CALLS_PER_PLAN * self._plans_made:
            if len(self._calls) >= _MAX_COUNTED_SHAPES:
                self._calls.clear()
            self._calls[key] = calls
            return self._interpreter(arrays)
        self._calls.pop(key, None)
        self._plans_made += 1
        plans = self.dispatcher.plans
        if len(plans) >= _MAX_PLANS:
            plans.pop(list(plans)[0], None)  # noqa: RUF015 (another thread may be adding one)
        plans[key] = self._plan(arrays)
        return self.dispatcher(arrays)

    def _plan(self, arrays: list[np.ndarray]) -> Runner | _native.Plan:
        from headrace._engine.backends.cpu.planner import Planner  # A first call need not wait.

        function = specialize(self._function, [array.shape for array in arrays])
        compile_rest = None
        if self._splits < _MAX_SPLITS:
            compile_rest = functools.partial(compile_function, splits=self._splits + 1)
        return Planner(function, arrays, compile_rest).plan()


def compile_function(function: Function, splits: int = 0) -> Runner:
    """The CPU back end's callable for a function."""
    return _Runner(function, splits).dispatcher
