"""A segment: consecutive nodes that run as one native plan."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu import lists
from headrace._engine.backends.cpu.assembler import describe_plan, may_fail
from headrace._engine.backends.cpu.hoisting import hoist_from_plan
from headrace._engine.backends.cpu.interpreter import Interpreter, Step
from headrace._engine.backends.cpu.lists import LIST_VALUES, ListType
from headrace._engine.backends.cpu.lowering import STABLE, Buffer
from headrace._engine.backends.cpu.lowerings.scatter import VARIABLE_SCATTERS
from headrace._engine.backends.cpu.scalars import without_idle_counters
from headrace._engine.backends.cpu.translator import Translator
from headrace._engine.backends.cpu.values import Handle, Opaque
from headrace._engine.core.dtypes import DType
from headrace._engine.core.graph import Operation
from headrace._engine.core.tensor import Tensor


class Segment:
    """A segment in the making. Its plan takes `inputs`, the tensors that it reads from outside."""

    def __init__(self, inputs: Sequence[Tensor], lowers_lists: bool) -> None:
        self.translator = Translator(lowers_lists)
        self.builder = self.translator.builder
        self.inputs = list(inputs)
        self.nodes: list[Operation] = []
        self.values: dict[int, Any] = {}  # By the tensor's id.
        self.made: dict[int, Tensor] = {}  # The tensors that only this segment has, by id.
        self.checked: list[Buffer] = []
        self._positions = {id(tensor): index for index, tensor in enumerate(inputs)}
        self._list_inputs: dict[int, ListType] = {}
        self._scanned = 0
        self._assigned: set[Buffer] = set()
        self._at_risk: set[Buffer] = set()
        self._has_checks = False

    def position_of(self, tensor: Tensor) -> int:
        """The position of a tensor among the inputs, which it joins if need be."""
        if id(tensor) not in self._positions:
            self._positions[id(tensor)] = len(self.inputs)
            self.inputs.append(tensor)
        return self._positions[id(tensor)]

    def keep_inputs(self, count: int) -> None:
        """Forget the later inputs, which were taken for a node that stayed outside."""
        for position, tensor in enumerate(self.inputs[count:], count):
            del self._positions[id(tensor)]
            self._list_inputs.pop(position, None)
            value = self.values.pop(id(tensor), None)
            if isinstance(value, Handle):
                self.translator.variables.pop(value, None)
        del self.inputs[count:]
        while self.checked and self.checked[-1].storage.source >= count:
            self.checked.pop()

    def source_of(self, value: Handle | Opaque) -> Tensor:
        """The input that a value only passes along."""
        if isinstance(value, Handle):
            return self.inputs[value.initial.storage.source]
        return self.inputs[value.position]

    def variable(
        self, tensor: Tensor, shape: Sequence[int], dtype: DType, identity: int, is_stable: bool
    ) -> Handle:
        """Take a variable's handle as an input."""
        initial = self.builder.argument(self.position_of(tensor), shape, dtype, "variable")
        if is_stable:
            initial.storage.level = STABLE
        return Handle(initial, identity)

    def list_input(self, tensor: Tensor, kind: ListType, length: int | None) -> lists.DenseList:
        """Take a Python list as an input."""
        self._list_inputs[self.position_of(tensor)] = kind
        return lists.new_list(self.builder, kind, length, self.position_of(tensor))

    def _scan(self) -> None:
        for instruction in self.builder.instructions[self._scanned :]:
            if instruction.kernel == "assigned":
                self._assigned.add(instruction.owner)
            elif may_fail(instruction):
                self._at_risk |= self._assigned
                self._assigned.clear()
                self._has_checks |= instruction.kernel == "check"
        self._scanned = len(self.builder.instructions)

    def has_effects(self) -> bool:
        """Whether it assigns a variable or checks an assertion."""
        self._scan()
        return bool(self._assigned or self._at_risk or self._has_checks)

    def must_store(self, handle: Any, writer: Operation) -> bool:
        """Whether a variable must really get the value that it has now, before its next writer.

        A failure might have to leave it with that value, or a scatter would copy it otherwise.
        """
        self._scan()
        if not isinstance(handle, Handle):
            return False
        if writer.type in VARIABLE_SCATTERS and handle.initial in self._assigned:
            return True
        return handle.initial in self._at_risk or handle in self.translator.scattered

    def finish(self, outputs: Sequence[Tensor], constants: dict[int, np.ndarray]) -> Step:
        """The step that computes `outputs`. Its kernel has the `plan` that it runs."""
        results, list_outputs = [], {}
        for index, tensor in enumerate(outputs):
            value = self.values[id(tensor)]
            if isinstance(value, LIST_VALUES):
                list_outputs[index], value = value.kind, lists.dense(self.builder, value).memory
            results.append(value)
        variables = self.translator.variables
        assignments = [(h.initial, x) for h, x in variables.items() if x is not h.initial]
        leaving = results + [value for _, value in assignments]
        code = without_idle_counters(self.builder.instructions, leaving)
        identities = {handle.initial.storage: handle.identity for handle in variables}
        code = hoist_from_plan(code, leaving, identities)
        checked = self.checked + [handle.initial for handle in variables]
        plan = _native.Plan(*describe_plan(code, results, assignments, checked))
        # Built when first needed, which for most plans is never.
        slow = functools.partial(Interpreter.of_nodes, self.inputs, self.nodes, outputs, constants)
        operands = itertools.chain(leaving, *[each.reads + each.writes for each in code])
        used = {buffer.storage.source for buffer in operands if buffer.storage.kind == "list"}
        list_inputs = {i: kind for i, kind in self._list_inputs.items() if i in used}
        kernel = SegmentKernel(plan, functools.cache(slow), list_inputs, list_outputs)
        return Step(kernel, self.inputs, outputs)


class SegmentKernel:
    """Runs a segment's plan, or interprets its nodes if the plan declines."""

    def __init__(
        self,
        plan: _native.Plan,
        interpreter: Callable[[], Interpreter],
        list_inputs: dict[int, ListType],
        list_outputs: dict[int, ListType],
    ) -> None:
        self.plan = plan
        self.converts_lists = bool(list_inputs or list_outputs)
        self._interpreter = interpreter
        self._list_inputs, self._list_outputs = list_inputs, list_outputs

    def __call__(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        results = self._run_with_lists(arrays) if self.converts_lists else self.plan.run(arrays)
        return self._interpreter()(arrays) if results is None else results

    def _run_with_lists(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray] | None:
        converted: list[Any] = list(arrays)
        for index, kind in self._list_inputs.items():
            converted[index] = kind.to_native(arrays[index])
            if converted[index] is None:
                return None
        results = self.plan.run(converted)
        if results is not None:
            for index, kind in self._list_outputs.items():
                results[index] = kind.to_python(results[index])
        return results
