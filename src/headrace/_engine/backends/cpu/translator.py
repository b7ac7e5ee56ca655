"""Lowers nodes one by one, keeping track of what each variable holds."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.backends.cpu.control_flow import CONTROL_RULES
from headrace._engine.backends.cpu.lists import LIST_RULES, DenseList
from headrace._engine.backends.cpu.lowering import Buffer, Builder, Instruction, find_lowering
from headrace._engine.backends.cpu.lowerings.scatter import VARIABLE_SCATTERS
from headrace._engine.backends.cpu.lowerings.views import IDENTITIES
from headrace._engine.backends.cpu.scalars import lower_scalars
from headrace._engine.backends.cpu.single_op import lower_op
from headrace._engine.backends.cpu.values import CannotLowerError, Handle, Opaque, require
from headrace._engine.core import dtypes
from headrace._engine.core.dispatch import explain_failure
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.origin import located
from headrace._engine.core.registry import Effect
from headrace._engine.core.resources import VariableCell, box
from headrace._engine.core.static import static_value

_MAX_FOLDED_SIZE = 256
_UPDATES = {"AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}
_VARIABLE_OPS = {"ReadVariableOp", "AssignVariableOp", "VariableShape", "VarIsInitializedOp"}
_VARIABLE_OPS |= {"ResourceGather", "ResourceGatherNd", *_UPDATES}
_CHEAP_COPY_BYTES = 16 << 10


class _VariableValue(NamedTuple):
    buffer: Buffer


class LoweredNode(NamedTuple):
    """The owner of the instructions that a node became."""

    node: Operation
    inputs: Sequence[Any]

    def raise_failure(self, contents: Callable[[Buffer], np.ndarray]) -> None:
        """Raise what the NumPy kernel would, given a way to read the failed run's buffers."""
        node, arrays = self.node, []
        for value in self.inputs:
            if isinstance(value, Buffer):
                arrays.append(contents(value))
            elif isinstance(value, _VariableValue):
                arrays.append(box(cell := VariableCell()))
                cell.assign(contents(value.buffer))
            elif isinstance(value, DenseList):
                arrays.append(value.kind.to_python(contents(value.memory)))
            elif isinstance(value, Opaque) and value.value is not None:
                arrays.append(value.value)
        if len(arrays) == len(self.inputs):
            try:
                with np.errstate(all="ignore"):
                    node.definition.bind_kernel(node.attrs, node.origin)(*arrays)
            except Exception as error:
                failure = explain_failure(error, node.definition, arrays, node.attrs, node.origin)
                raise failure from None
        problem = ValueError("an index is out of range, or an integer was divided by zero.")
        raise located(problem, node.type, node.origin)


def count_uses(nodes: Iterable[Operation], outputs: Iterable[Any]) -> collections.Counter[int]:
    """How often each tensor is read or returned, by its id."""
    uses = collections.Counter([id(tensor) for node in nodes for tensor in node.inputs])
    uses.update(map(id, outputs))
    return uses


def may_lower(node: Operation) -> bool:
    """Whether a node could have a native form, given inputs of known shapes."""
    return node.type in CONTROL_RULES or find_lowering(node.type) is not None


class Translator:
    """Builds the instructions of one plan. Values are Buffers, Handles, lists or Opaque."""

    def __init__(self, lowers_lists: bool = True) -> None:
        self.builder = Builder()
        self.variables: dict[Handle, Buffer] = {}  # The current values of those that were used.
        self.lowers_lists = lowers_lists
        # The variables whose scatters must happen in place, since a copy would cost much more.
        self.scattered: list[Handle] = []

    def constant(self, array: np.ndarray, dtype: dtypes.DType) -> Buffer | Opaque:
        """The value that stands for a known array."""
        return Opaque(array) if array.dtype.hasobject else self.builder.constant(array, dtype)

    def try_node(
        self, node: Operation, inputs: list[Any], uses: collections.Counter[int]
    ) -> Sequence[Any] | None:
        """Lower a node, or leave everything as it was and return None."""
        b = self.builder
        instructions, count, depth = b.instructions, len(b.instructions), len(b.loops)
        readers = [(value, value.readers) for value in inputs if isinstance(value, DenseList)]
        variables = self.variables.copy() if node.type in CONTROL_RULES else self.variables
        scatters = len(self.scattered)
        try:
            return self._node(node, inputs, uses)
        except CannotLowerError:
            del instructions[count:], b.loops[depth:], self.scattered[scatters:]
            b.instructions, self.variables = instructions, variables
            for value, before in readers:
                value.readers = before
            return None

    def call(self, function: Function, args: Sequence[Any]) -> list[Any]:
        """Lower all of a function in line."""
        uses = count_uses(function.nodes, function.outputs)
        values = dict(zip(map(id, function.inputs), args, strict=True))
        _expect_readers(function.inputs, args, uses)
        owner = self.builder.owner
        for node in function.nodes:
            outputs = self._node(node, [values[id(tensor)] for tensor in node.inputs], uses)
            for tensor, value in zip(node.outputs, outputs, strict=True):
                values.setdefault(id(tensor), value)
        self.builder.owner = owner
        results = [values[id(tensor)] for tensor in function.outputs]
        _release(results)
        return results

    def _node(
        self, node: Operation, inputs: list[Any], uses: collections.Counter[int]
    ) -> Sequence[Any]:
        _release(inputs)
        self.builder.owner = LoweredNode(node, inputs)
        outputs = self._lower(node, inputs)
        _expect_readers(node.outputs, outputs, uses)
        return outputs

    def _lower(self, node: Operation, inputs: list[Any]) -> Sequence[Any]:
        kind, op, attrs = node.type, node.definition, node.attrs
        if kind == "Const":
            return [self.constant(attrs["value"], node.outputs[0].dtype)]
        if kind in IDENTITIES or kind == "NoOp":
            return inputs
        if kind in CONTROL_RULES:
            return CONTROL_RULES[kind](self, node, inputs)
        if kind in _VARIABLE_OPS:
            return self._variable_op(node, *inputs)
        if kind in VARIABLE_SCATTERS:
            return self._scatter(node, *inputs)
        if kind == "Assert":
            return self._assert(*inputs)
        tensors = node.inputs + node.outputs
        if kind in LIST_RULES and any(tensor.dtype is dtypes.variant for tensor in tensors):
            require(self.lowers_lists)
            grouped = op.signature.group_inputs(inputs, attrs)
            return LIST_RULES[kind].bind(attrs)(self.builder, *grouped)
        require(op.effect is Effect.NONE and all(isinstance(x, Buffer) for x in inputs))
        require(not any(tensor.dtype.numpy.hasobject for tensor in node.outputs))
        outputs = (
            self._folded(node, inputs)
            or lower_scalars(self.builder, op, inputs, attrs)
            or lower_op(self.builder, op, inputs, attrs)
        )
        require(outputs is not None)
        return outputs

    def _folded(self, node: Operation, inputs: list[Buffer]) -> list[Any] | None:
        """The outputs as constants, if they are small and follow from shapes and constants."""
        arrays: list[Any] = [buffer.value for buffer in inputs]
        if any(array is None or array.size > _MAX_FOLDED_SIZE for array in arrays):
            return None
        results: list[Any] = [static_value(tensor) for tensor in node.outputs]
        if any(result is None for result in results):
            sizes = [tensor.shape.num_elements() for tensor in node.outputs]
            if node.functions() or sum(filter(None, sizes)) > _MAX_FOLDED_SIZE:
                return None
            if None in sizes and not all(tensor.dtype.is_integer for tensor in node.outputs):
                return None
            try:
                with np.errstate(all="ignore"):
                    results = node.definition.bind_kernel(node.attrs, node.origin)(*arrays)
            except Exception:
                raise CannotLowerError from None  # The failure belongs to the run.
        return [self.constant(x, t.dtype) for x, t in zip(results, node.outputs, strict=True)]

    def _assert(self, condition: Any, *data: Any) -> Sequence[Any]:
        require(isinstance(condition, Buffer) and condition.shape == ())
        require(all(isinstance(x, Buffer) or getattr(x, "value", None) is not None for x in data))
        if condition.value is None or not condition.value:
            shown = [value for value in data if isinstance(value, Buffer)]
            self.builder.emit("check", [], [condition, *shown], [])
        return ()

    def read(self, handle: Any) -> Buffer:
        """What a variable holds at this point."""
        require(isinstance(handle, Handle))
        return self.variables.setdefault(handle, handle.initial)

    def assign(self, handle: Handle, value: Buffer) -> None:
        """Let a variable hold a value from this point on."""
        self.variables[handle] = value
        self.builder.instructions.append(Instruction("assigned", (), (), (), owner=handle.initial))

    def _variable_op(self, node: Operation, handle: Any, operand: Any = None) -> Sequence[Any]:
        b, kind, attrs, old = self.builder, node.type, node.attrs, self.read(handle)
        require(attrs.get("dtype", old.dtype) is old.dtype)
        if kind == "ReadVariableOp":
            return [old]
        if kind == "VarIsInitializedOp":
            return [b.constant(True)]
        if kind == "VariableShape":
            return [b.constant(np.array(old.shape, attrs["out_type"].numpy))]
        require(isinstance(operand, Buffer))
        if kind == "ResourceGather":
            require(attrs["batch_dims"] >= 0)
            inputs = [old, operand, b.constant(np.int32(attrs["batch_dims"]))]
            b.owner = LoweredNode(node, [_VariableValue(old), operand])
            gathered = b.lower("GatherV2", inputs, {"batch_dims": attrs["batch_dims"]})
            require(gathered)
            return [gathered]
        if kind == "ResourceGatherNd":
            b.owner = LoweredNode(node, [_VariableValue(old), operand])
            require(gathered := b.lower("GatherNd", [old, operand]))
            return [gathered]
        require(operand.shape == old.shape)
        new = b.lower(_UPDATES[kind], [old, operand]) if kind in _UPDATES else operand
        require(new)
        self.assign(handle, new)
        return ()

    def _scatter(self, node: Operation, handle: Any, *operands: Any) -> Sequence[Any]:
        old = self.read(handle)
        # Only a variable's last value in a plan or an iteration is computed in its own memory.
        require(handle not in self.scattered and all(isinstance(x, Buffer) for x in operands))
        self.builder.owner = LoweredNode(node, [_VariableValue(old), *operands])
        new = VARIABLE_SCATTERS[node.type](self.builder, old, *operands, **node.attrs)
        if new is None:
            raise CannotLowerError
        if old.nbytes > _CHEAP_COPY_BYTES:
            self.scattered.append(handle)
        self.assign(handle, new)
        return ()


def _release(values: Iterable[Any]) -> None:
    for value in values:
        if isinstance(value, DenseList):
            value.readers -= 1


def _expect_readers(tensors: Sequence[Any], values: Sequence[Any], uses: Any) -> None:
    for tensor, value in zip(tensors, values, strict=True):
        if isinstance(value, DenseList):
            value.readers += uses[id(tensor)]
