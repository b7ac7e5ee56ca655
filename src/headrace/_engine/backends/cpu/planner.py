"""Plans a function for inputs of fixed shapes: native segments, with Python steps between them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu.control_flow import (
    written_handles,
    written_inputs,
)
from headrace._engine.backends.cpu.interpreter import (
    Interpreter,
    Step,
    has_loop,
    holding_variables,
    node_step,
    note_update,
)
from headrace._engine.backends.cpu.lists import LIST_VALUES, ListType
from headrace._engine.backends.cpu.lowering import Buffer
from headrace._engine.backends.cpu.op_sites import Kernel, numpy_kernel
from headrace._engine.backends.cpu.segments import Segment, SegmentKernel
from headrace._engine.backends.cpu.translator import count_uses, may_lower
from headrace._engine.backends.cpu.values import Opaque
from headrace._engine.compiler.cleanup import LOOPS
from headrace._engine.core import dtypes
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect
from headrace._engine.core.resources import current_store
from headrace._engine.core.tensor import SymbolicTensor, Tensor

_MIN_REST_NODES = 6  # Fewer are not worth a plan cache of their own.


class _Variable(NamedTuple):
    shape: tuple[int, ...]
    numpy_dtype: np.dtype
    identity: int


class _SessionHandles:
    """Runs the VarHandleOps of a graph, once for each resource store."""

    def __init__(self, nodes: Sequence[Operation]) -> None:
        self._kernels = list(map(numpy_kernel, nodes))
        self._key = Origin("handles", None)  # The entry dies with this object.

    def _create(self) -> list[np.ndarray]:
        return [kernel(())[0] for kernel in self._kernels]

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        return current_store().get(self._key, self._create)


class Planner:
    """One walk over a specialized function. `compile_rest` takes what follows an unknown size."""

    def __init__(
        self,
        function: Function,
        arguments: Sequence[np.ndarray],
        compile_rest: Callable[[Function], Kernel] | None,
    ) -> None:
        self._function, self._compile_rest = function, compile_rest
        self._uses = count_uses(function.nodes, function.outputs)  # Of the nodes still to come.
        self._written = written_handles(function)
        self._has_loop = has_loop(function)
        self._steps: list[Step] = []
        self._constants: dict[int, np.ndarray] = {}
        # What is known of the tensors that steps pass each other: a shape, a variable or a list.
        self._facts: dict[int, Any] = {}
        self._segment = Segment(function.inputs, self._has_loop)
        self._note_arrays(function.inputs, arguments)

    def _note_arrays(self, tensors: Sequence[Tensor], arrays: Sequence[Any]) -> None:
        for tensor, array in zip(tensors, arrays, strict=True):
            if not tensor.dtype.numpy.hasobject:
                self._facts[id(tensor)] = array.shape
            elif array.shape == () and isinstance(cell := array.item(), _native.VariableCell):
                value = cell.value
                if isinstance(value, np.ndarray) and not value.dtype.hasobject:
                    self._facts[id(tensor)] = _Variable(value.shape, value.dtype, id(cell))

    def plan(self) -> Kernel | _native.Plan:
        """A plan if one covers the whole function, and otherwise a callable."""
        function = self._function
        nodes = self._without_session_handles(function.nodes)
        updating: set[int] = set()
        for index, node in enumerate(nodes):
            is_in_update = bool(updating)
            if not is_in_update:
                first_step = len(self._steps)
            note_update(node, updating)
            if self._lower(node):
                pass
            elif not is_in_update and self._rest_needs_own_plans(node, len(nodes) - index):
                self._add_rest(nodes[index:])
                break
            else:
                self._add_python_step(node)
            self._uses.subtract(map(id, node.inputs))
            if is_in_update and not updating and len(self._steps) > first_step:
                self._close_segment()  # The update did not fit in one plan.
                joined = holding_variables(self._steps[first_step:], self._constants)
                self._steps[first_step:] = [joined]
        else:
            if (whole := self._as_one_plan()) is not None:
                return whole
            self._close_segment()
        return Interpreter(function.inputs, self._steps, function.outputs, self._constants)

    def _without_session_handles(self, nodes: list[Operation]) -> list[Operation]:
        """Make the handles of named variables in one first step, and return the other nodes."""
        named = {}
        for node in nodes:
            if node.type == "VarHandleOp":
                kernel = numpy_kernel(node)
                if kernel(())[0].item() is kernel(())[0].item():
                    named[node] = node.outputs[0]
        if named:
            step = Step(_SessionHandles(list(named)), (), list(named.values()))
            self._steps.append(step)
            self._note_arrays(step.outputs, step.kernel(()))
            for tensor in step.outputs:
                self._segment.position_of(tensor)
        return [node for node in nodes if node not in named]

    def _value_of(self, tensor: SymbolicTensor, takes_lists: bool = False) -> Any:
        """What stands for a tensor in the open segment, which imports it if it is from outside."""
        segment, key = self._segment, id(tensor)
        if key in segment.values:
            return segment.values[key]
        fact = self._facts.get(key)
        value: Any
        if key in self._constants:
            value = segment.translator.constant(self._constants[key], tensor.dtype)
        elif isinstance(fact, _Variable):
            dtype = dtypes.as_dtype(fact.numpy_dtype)
            is_stable = key not in self._written
            value = segment.variable(tensor, fact.shape, dtype, fact.identity, is_stable)
        elif isinstance(fact, tuple):
            value = segment.builder.argument(segment.position_of(tensor), fact, tensor.dtype)
            if tensor.op.type != "Placeholder":
                segment.checked.append(value)  # A shape rule may have been told a wrong shape.
        elif takes_lists and (kind := self._list_type(tensor)):
            # Converting a list takes as long as the list is, which only a loop makes up for.
            value = segment.list_input(tensor, kind, None)
            value.readers = self._uses[key]
        else:
            return Opaque(position=segment.position_of(tensor))
        segment.values[key] = value
        return value

    def _list_type(self, tensor: SymbolicTensor) -> ListType | None:
        kind, contents = self._facts.get(id(tensor)), tensor.contents
        is_list = tensor.dtype is dtypes.variant
        if kind is None and is_list and contents and not contents.dtype.numpy.hasobject:
            kind = ListType(contents.dtype, contents.shape)
        return kind if kind is not None and kind.item_shape is not None else None

    def _lower(self, node: Operation) -> bool:
        """Add a node to the open segment, if it has a native form."""
        for position in written_inputs(node):
            handle = self._segment.values.get(id(node.inputs[position]))
            if self._segment.must_store(handle, node):
                self._close_segment()
        segment = self._segment
        input_count, instruction_count = len(segment.inputs), len(segment.builder.instructions)
        inputs = [self._value_of(tensor, node.type in LOOPS) for tensor in node.inputs]
        outputs = segment.translator.try_node(node, inputs, self._uses)
        if outputs is None:
            segment.keep_inputs(input_count)
            return False
        is_constant = len(segment.builder.instructions) == instruction_count
        for tensor, value in zip(node.outputs, outputs, strict=True):
            segment.values[id(tensor)] = value
            if getattr(value, "value", None) is not None:
                self._constants[id(tensor)] = value.value
            else:
                segment.made[id(tensor)] = tensor
                is_constant = False
        if not is_constant or written_inputs(node):
            segment.nodes.append(node)
        return True

    def _must_follow_segment(self, node: Operation) -> bool:
        segment = self._segment
        if any(id(tensor) in segment.made for tensor in node.inputs):
            return True
        effect = node.effect
        if effect is Effect.WRITES:
            return bool(segment.translator.variables) or segment.has_effects()
        has_state = effect is Effect.READS and (node.inputs or node.functions())
        return segment.has_effects() and bool(has_state or not self._is_harmless(node))

    def _is_harmless(self, node: Operation) -> bool:
        """Whether a node cannot fail because of data, so that it may overtake an assignment."""
        return all(id(tensor) in self._constants for tensor in node.inputs)

    def _add_python_step(self, node: Operation) -> None:
        """Run a node in Python: before the open segment if that is as good, so that it goes on."""
        if self._must_follow_segment(node):
            self._close_segment()
        self._steps.append(node_step(node, self._constants))
        for tensor in node.outputs:
            if not tensor.dtype.numpy.hasobject and tensor.shape.is_fully_defined():
                self._facts[id(tensor)] = tuple(tensor.shape.as_list())

    def _rest_needs_own_plans(self, node: Operation, remaining: int) -> bool:
        if self._compile_rest is None or remaining < _MIN_REST_NODES or not may_lower(node):
            return False
        known = self._facts, self._constants, self._segment.values
        return any(
            not tensor.dtype.numpy.hasobject and not any(id(tensor) in each for each in known)
            for tensor in node.inputs
        )

    def _add_rest(self, nodes: list[Operation]) -> None:
        """Leave the remaining nodes to a function that plans for the sizes that it is given."""
        assert self._compile_rest is not None
        self._close_segment()
        function, inside = self._function, set(nodes)
        read = [tensor for node in nodes for tensor in node.inputs]
        inputs = {id(x): x for x in read if x.op not in inside and x.op.type != "Const"}
        outputs = list({id(x): x for x in function.outputs if x.op in inside}.values())
        targets = [node for node in function.targets if node in inside]
        rest = Function(function.name, function.graph, list(inputs.values()), outputs, targets)
        self._steps.append(Step(self._compile_rest(rest), rest.inputs, outputs))

    def _close_segment(self) -> None:
        segment = self._segment
        outputs = [tensor for key, tensor in segment.made.items() if self._uses[key] > 0]
        native, passed = [], []
        for tensor in outputs:
            value = segment.values[id(tensor)]
            if isinstance(value, Buffer):
                self._facts[id(tensor)] = value.shape
            elif isinstance(value, LIST_VALUES):
                self._facts[id(tensor)] = value.kind
            else:
                passed.append(tensor)
                continue
            native.append(tensor)
        if segment.nodes:
            self._steps.append(segment.finish(native, self._constants))
        for tensor in passed:
            source = segment.source_of(segment.values[id(tensor)])
            self._steps.append(Step(list, [source], [tensor]))
        self._segment = Segment((), self._has_loop)

    def _as_one_plan(self) -> Kernel | _native.Plan | None:
        """The whole function as one call, if nothing but the handles is left to Python."""
        outputs, segment = self._function.outputs, self._segment
        if not all(isinstance(step.kernel, _SessionHandles) for step in self._steps):
            return None
        if not all(isinstance(self._value_of(tensor), Buffer) for tensor in outputs):
            return None
        kernel = segment.finish(outputs, self._constants).kernel
        assert isinstance(kernel, SegmentKernel)
        if not self._steps:
            return kernel if kernel.converts_lists else kernel.plan
        handles = self._steps[0].kernel
        return lambda arrays: kernel([*arrays, *handles(())])
