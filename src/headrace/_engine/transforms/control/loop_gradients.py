"""The gradient of While: a second loop, which pops what the first one pushed at each step."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.graph import Operation
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import CUSTOM_GRADIENT, OpCall
from headrace._engine.core.shape import SCALAR, TensorShape
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Contents, SymbolicTensor, Tensor, TensorSpec
from headrace._engine.ops._rules import shape_of
from headrace._engine.ops.tensor_lists import shape_vector
from headrace._engine.transforms.backprop import add_gradients, is_differentiable
from headrace._engine.transforms.control.backward import (
    BackwardGraph,
    Forward,
    aside,
    dense_shape,
    given_inputs,
    is_invariant,
    origin_of,
    widen,
    zeros_for,
)
from headrace._engine.transforms.control.bodies import Loop, empty_list, scalar
from headrace._engine.transforms.graph_gradients import graph_backprop

Lookup = Callable[[Tensor], Tensor]


def loop_gradient(call: OpCall, *upstream: Any) -> list[Any]:
    """Run the body's gradient once for each step that the loop took, from the last one back."""
    node, given = call.node, given_inputs(call)
    forward = Forward(node.attrs["body"], given)
    body = forward.function()
    fixed = {index for index in range(len(given)) if is_invariant(body, index)}
    seeded = {index for index, gradient in enumerate(upstream) if gradient is not None}
    needed = {index for index, is_needed in enumerate(call.needed) if is_needed}
    active = _active_variables(forward, needed, seeded - fixed, fixed)
    carried, summed = sorted(active - fixed), sorted(active & fixed)
    # An invariant is also an output, whose gradient passes straight through.
    parts = {index: [upstream[index]] for index in seeded & fixed}
    if carried:
        graph = BackwardGraph(
            "while_body_grad", forward, {id(forward.inputs[i]): given[i] for i in fixed}
        )
        graph.recomputed = _invariant_nodes(body.nodes, [forward.inputs[i] for i in fixed])
        saver = _Saver(node, forward)
        loop = Loop(graph, saver.count())
        graph.restore = functools.partial(saver.restore, loop)
        variables = []
        for index in carried:
            output = node.outputs[index]
            seed = convert_to_tensor(upstream[index]) if index in seeded else None
            shape = forward.inputs[index].shape.most_specific_compatible_shape(given[index].shape)
            shape = shape.most_specific_compatible_shape(forward.outputs[index].shape)
            variables.append(loop.declare(TensorSpec(shape, output.dtype), output.contents))
            loop.start(variables[-1], zeros_for(output, output.dtype) if seed is None else seed)
        sources = [forward.inputs[index] for index in carried + summed]
        with graph.as_default():
            gradients = graph_backprop([forward.outputs[i] for i in carried], variables, sources)
            for variable, source, gradient in zip(variables, sources, gradients, strict=False):
                gradient = raw.ZerosLike(source) if gradient is None else gradient
                loop.advance(variable, graph.capture(convert_to_tensor(gradient)))
        totals = {
            index: _accumulate(loop, gradient, given[index])
            for index, gradient in zip(summed, gradients[len(carried) :], strict=True)
            if gradient is not None
        }
        saver.finish(loop)
        final = loop.finish()
        parts |= {index: [final(v)] for index, v in zip(carried, variables, strict=True)}
        for index, total in totals.items():
            parts.setdefault(index, []).append(total(final))
    return [add_gradients(parts[i]) if i in parts else None for i in range(len(call.inputs))]


def _can_carry_gradient(tensor: Tensor) -> bool:
    return is_differentiable(tensor) and (
        tensor.contents is None or is_differentiable(tensor.contents)  # type: ignore[arg-type]
    )


def _active_variables(
    forward: Forward, needed: set[int], seeded: set[int], fixed: set[int]
) -> set[int]:
    """The variables that lie between a needed input and a seeded output, over any steps."""
    masks = {id(t): 1 << i for i, t in enumerate(forward.inputs) if _can_carry_gradient(t)}
    for node in forward.graph.nodes:
        if node.inputs and (node.definition.differentiable or "_gradient_op_type" in node.attrs):
            mask = functools.reduce(operator.or_, [masks.get(id(t), 0) for t in node.inputs])
            masks.update((id(t), mask) for t in node.outputs if _can_carry_gradient(t))
    indices = range(len(forward.inputs))
    reads = [
        set() if i in fixed else {j for j in indices if masks.get(id(output), 0) >> j & 1}
        for i, output in enumerate(forward.outputs)
    ]
    needed, live = set(needed), set(seeded)
    while more := {i for i in indices if reads[i] & needed} - needed:
        needed |= more
    while more := {j for i in live for j in reads[i]} - live:
        live |= more
    return needed & live


def _invariant_nodes(nodes: Sequence[Operation], invariants: Sequence[Tensor]) -> set[Operation]:
    """The nodes that compute the same in every step."""
    same, found = set(map(id, invariants)), set()
    for node in nodes:
        is_plain = not (node.effect or node.functions() or CUSTOM_GRADIENT in node.attrs)
        if is_plain and all(id(origin_of(tensor)) in same for tensor in node.inputs):
            found.add(node)
            same.update(map(id, node.outputs))
    return found


def _declare_list(loop: Loop, shape: TensorShape, dtype: dtypes.DType) -> SymbolicTensor:
    return loop.declare(TensorSpec(SCALAR, dtypes.variant), Contents(shape, dtype))


class _Saver:
    """Makes the forward loop count its steps, and keep the values that the gradient reads."""

    def __init__(self, node: Operation, forward: Forward) -> None:
        self._node, self._forward = node, forward
        self._lists: list[tuple[SymbolicTensor, SymbolicTensor]] = []

    def _add(self, starts: Sequence[Callable[[], Tensor]], steps: Sequence[Lookup]) -> None:
        """Give the forward loop more variables."""
        node, forward = self._node, self._forward
        cond = Forward(node.attrs["cond"], node.inputs)
        with aside(node.graph, f"{node.name}/"):
            initial = [start() for start in starts]
        with aside(forward.graph):
            for value, step in zip(initial, steps, strict=True):
                cond.graph.add_argument(value)
                forward.outputs.append(step(forward.graph.add_argument(value)))
        types = tuple(tensor.dtype for tensor in forward.inputs)
        attrs = {"cond": cond.function(), "body": forward.function(), "T": types}
        widen(node, attrs, initial, initial)

    def count(self) -> Tensor:
        """The number of steps that the forward loop takes."""
        node, forward = self._node, self._forward
        for index, variable in enumerate(forward.inputs):
            step = origin_of(forward.outputs[index]).op
            if step.type in ("Add", "AddV2") and origin_of(step.inputs[0]) is variable:
                ends = [static_value(node.inputs[index]), static_value(step.inputs[1])]
                if variable.dtype in dtypes.INDICES and [*map(_scalar_or_none, ends)] == [0, 1]:
                    return node.outputs[index]
        self._add([lambda: scalar(0)], [lambda counter: counter + 1])  # type: ignore[operator]
        return node.outputs[-1]

    def restore(self, loop: Loop, tensor: SymbolicTensor) -> SymbolicTensor:
        """The value that a forward tensor had in the step that is being differentiated."""
        stack = _declare_list(loop, tensor.shape, tensor.dtype)
        shape = shape_vector(tensor.shape)
        rest, value = raw.TensorListPopBack(stack, shape, element_dtype=tensor.dtype)
        loop.advance(stack, rest)
        self._lists.append((tensor, stack))
        return value

    def _pushed(self) -> dict[int, int]:
        """The forward variable on which each tensor is pushed, by the tensor's id."""
        found = {}
        for index, variable in enumerate(self._forward.inputs):
            step = origin_of(self._forward.outputs[index]).op
            if step.type == "TensorListPushBack" and origin_of(step.inputs[0]) is variable:
                found[id(origin_of(step.inputs[1]))] = index
        return found

    def finish(self, loop: Loop) -> None:
        """Fill the lists that the gradient pops. An earlier gradient may have filled some."""
        pushed = self._pushed()
        new = [tensor for tensor, _ in self._lists if id(tensor) not in pushed]
        if new:
            self._add(
                [functools.partial(empty_list, tensor.shape, tensor.dtype) for tensor in new],
                [functools.partial(_push, tensor) for tensor in new],
            )
            pushed = self._pushed()
        for tensor, stack in self._lists:
            loop.start(stack, self._node.outputs[pushed[id(tensor)]])


def _scalar_or_none(value: Any) -> Any:
    return None if value is None or value.ndim else value.item()


def _push(tensor: Tensor, stack: Tensor) -> Tensor:
    return raw.TensorListPushBack(stack, tensor)


def _accumulate(loop: Loop, gradient: Any, source: Tensor) -> Callable[[Lookup], Any]:
    """Sum an invariant's gradient over the steps. The result reads the sum off the final values."""
    if isinstance(gradient, IndexedSlices):
        return _collect_slices(loop, gradient, source)
    zeros = zeros_for(source, gradient.dtype)
    total = loop.carry(zeros)
    with loop.body.as_default():
        gradient = loop.body.capture(gradient)
        node = gradient.op
        if gradient.dtype is not dtypes.variant:
            loop.advance(total, total + gradient)
        elif node.type == "TensorListSetItem" and node.inputs[0].op.type == "TensorListReserve":
            _, index, item = node.inputs  # The gradient of one read changes one item.
            old = raw.TensorListGetItem(total, index, shape_of(item), element_dtype=item.dtype)
            loop.advance(total, raw.TensorListSetItem(total, index, raw.AddN([old, item])))
        else:
            loop.advance(total, raw.AddN([total, gradient]))
    return lambda final: final(total)


def _collect_slices(loop: Loop, slices: IndexedSlices, source: Tensor) -> Callable[[Lookup], Any]:
    """Keep the rows of all steps, so that no step costs as much as a whole embedding table."""
    stacks = []
    for part in (slices.values, slices.indices):
        stacks.append(loop.carry(empty_list(TensorShape([None]) + part.shape[1:], part.dtype)))
        with loop.body.as_default():
            loop.advance(stacks[-1], _push(part, stacks[-1]))

    def total(final: Lookup) -> Tensor:
        shape, no_sizes = dense_shape(source), scalar([], dtypes.int64)
        shapes = raw.ConcatV2([scalar([-1]), shape[1:]], 0), scalar([-1])
        values, indices = (
            raw.TensorListConcatV2(final(stack), sizes, no_sizes, element_dtype=part.dtype)[0]
            for stack, sizes, part in zip(
                stacks, shapes, (slices.values, slices.indices), strict=True
            )
        )
        # Programs expect a dense gradient from a loop, which is what TensorFlow gives them.
        return raw.UnsortedSegmentSum(values, indices, shape[0])

    return total
