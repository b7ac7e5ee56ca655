"""Steps through a function in Python, calling one kernel or one plan at each step."""

from __future__ import annotations

import operator
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu.observing import observers
from headrace._engine.backends.cpu.op_sites import Kernel, kernel_for
from headrace._engine.compiler.cleanup import CASES, IFS, LOOPS
from headrace._engine.compiler.variables import STARTS_UPDATE
from headrace._engine.core.dispatch import explain_failure
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.tensor import Tensor

_BRANCHES = IFS | CASES


class Step(NamedTuple):
    """A call from some tensors' arrays to those of others. It stands for a node, or for many."""

    kernel: Kernel
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    node: Operation | None = None


def node_step(node: Operation, constants: dict[int, np.ndarray]) -> Step:
    """The step that runs one node."""
    try:
        return Step(kernel_for(node, constants), node.inputs, node.outputs, node)
    except NotImplementedError as error:
        raise explain_failure(error, node.definition, (), node.attrs, node.origin) from None


def outer_loops(function: Function) -> Iterator[Operation]:
    """The While nodes of a function and of its branches."""
    for node in function.nodes:
        if node.type in LOOPS:
            yield node
        elif node.type in _BRANCHES:
            for branch in node.functions():
                yield from outer_loops(branch)


def has_loop(function: Function) -> bool:
    """Whether a function or one of its branches has a While node."""
    return next(outer_loops(function), None) is not None


def note_update(node: Operation, updating: set[int]) -> None:
    """Keep a set of the handles whose spelled-out `+=` has begun and not ended, by id."""
    if STARTS_UPDATE in node.attrs:
        updating.add(id(node.inputs[0]))
    elif updating and node.type == "AssignVariableOp":
        updating.discard(id(node.inputs[0]))


def _with_atomic_updates(steps: list[Step], constants: dict[int, np.ndarray]) -> Iterator[Step]:
    """Join the steps from the read to the assignment of each such update."""
    span: list[Step] = []
    updating: set[int] = set()
    for step in steps:
        assert step.node is not None
        note_update(step.node, updating)
        span.append(step)
        if not updating:
            yield step if len(span) == 1 else holding_variables(span, constants)
            span = []
    yield from span


def holding_variables(steps: list[Step], constants: dict[int, np.ndarray]) -> Step:
    """Some steps as one, during which other threads wait for their variables."""
    outputs = [tensor for step in steps for tensor in step.outputs]
    made = set(map(id, outputs))
    inputs = list({id(x): x for step in steps for x in step.inputs if id(x) not in made}.values())
    handles = [index for index, tensor in enumerate(inputs) if tensor.dtype.name == "resource"]
    run = Interpreter(inputs, steps, outputs, constants)

    def kernel(arrays: Sequence[np.ndarray]) -> Any:
        held = [each for index in handles for each in arrays[index].flat]
        cells = [each for each in held if type(each) is _native.VariableCell]
        return _native.hold_cells(cells, lambda: run(arrays))

    return Step(kernel, inputs, outputs)


def _getter(slots: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(slots) > 1:
        return operator.itemgetter(*slots)
    return operator.itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))


class Interpreter:
    """Runs steps on inputs of any shape. `constants` has the values of some tensors, by id."""

    def __init__(
        self,
        inputs: Sequence[Tensor],
        steps: Iterable[Step],
        outputs: Sequence[Tensor],
        constants: dict[int, np.ndarray],
    ) -> None:
        slots = {id(tensor): index for index, tensor in enumerate(inputs)}
        initial: list[Any] = []

        def slot_of(tensor: Tensor) -> int:
            if id(tensor) not in slots:
                slots[id(tensor)] = len(inputs) + len(initial)
                initial.append(constants[id(tensor)])
            return slots[id(tensor)]

        self._steps: list[Any] = []
        last_reader: dict[int, list[int]] = {}
        for step in steps:
            read = [slot_of(tensor) for tensor in step.inputs]
            written = range(
                len(inputs) + len(initial), len(inputs) + len(initial) + len(step.outputs)
            )
            initial += [None] * len(written)
            for slot, tensor in zip(written, step.outputs, strict=True):
                slots.setdefault(id(tensor), slot)  # A fed output keeps the fed value.
            released: list[int] = []
            last_reader.update(dict.fromkeys([*read, *written], released))
            target = slice(written.start, written.stop)
            self._steps.append((step.node, step.kernel, _getter(read), target, released))
        returned = [slot_of(tensor) for tensor in outputs]
        for slot in last_reader.keys() - set(returned):
            last_reader[slot].append(slot)
        self._outputs, self._initial = _getter(returned), initial

    @classmethod
    def of_nodes(
        cls,
        inputs: Sequence[Tensor],
        nodes: Sequence[Operation],
        outputs: Sequence[Tensor],
        constants: dict[int, np.ndarray] | None = None,
    ) -> Interpreter:
        """An interpreter with one step for each node."""
        known = {id(node.outputs[0]): node.attrs["value"] for node in nodes if node.type == "Const"}
        known = constants | known if constants else known
        steps = [node_step(node, known) for node in nodes if node.type != "Const"]
        return cls(inputs, _with_atomic_updates(steps, known), outputs, known)

    @np.errstate(all="ignore")
    def __call__(self, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
        values: list[Any] = [*arguments, *self._initial]
        for node, kernel, get, target, released in self._observed() if observers else self._steps:
            try:
                values[target] = kernel(get(values))
            except Exception as error:
                if node is None:
                    raise
                args = get(values)
                failure = explain_failure(error, node.definition, args, node.attrs, node.origin)
                raise failure from error.__cause__
            for slot in released:
                values[slot] = None
        return list(self._outputs(values))

    def _observed(self) -> Iterable[Any]:
        for step in self._steps:
            start = time.monotonic_ns()
            yield step
            node = step[0]
            for observer in observers if node else ():
                observer(node.definition, node.attrs, node, start)
