"""The walk that replaces each op of a function by its batching rule."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import constant_of
from headrace._engine.core.dispatch import apply_with_node
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import CUSTOM_GRADIENT
from headrace._engine.core.registry import Effect
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import Batched
from headrace._engine.transforms.control.backward import is_invariant
from headrace._engine.transforms.control.bodies import BodyGraph, Loop, add_branches
from headrace._engine.transforms.control.rows import map_rows
from headrace._engine.transforms.vectorize import lists


def varies(node: Operation) -> bool:
    """Whether a node must run for each row even on the same inputs, as a random draw must."""
    effect = node.definition.effect
    has_handle = any(t.dtype is dtypes.resource for t in (*node.inputs, *node.outputs))
    if effect is Effect.WRITES or (effect is Effect.READS and not has_handle):
        return True
    return any(varies(inner) for function in node.functions() for inner in function.nodes)


class Vectorizer:
    """Adds ops to the current graph. NotImplementedError means that only a loop will do."""

    def __init__(self, size: Tensor, may_loop: bool) -> None:
        """With `may_loop`, an op that has no rule runs once per row."""
        self._size = size
        self._may_loop = may_loop

    def shared(self, tensor: Tensor) -> Batched:
        """A value that is the same for all rows."""
        return Batched(tensor, False, self._size)

    def stacked(self, tensor: Tensor) -> Batched:
        """A value with a batch axis."""
        return Batched(tensor, True, self._size)

    def apply(self, function: Function, args: Sequence[Batched]) -> list[Batched]:
        """Apply a function to a batch."""
        values = dict(zip(map(id, function.inputs), args, strict=True))
        for node in function.nodes:
            results = self._node(node, [values[id(tensor)] for tensor in node.inputs])
            for old, result in zip(node.outputs, results, strict=True):
                new = result if isinstance(result, Batched) else self.stacked(result)
                values.setdefault(id(old), new)
                if new.value.dtype is not dtypes.variant:
                    rows = TensorShape([static_int(self._size)] * new.is_stacked)
                    if new.value.shape.is_compatible_with(rows + old.shape):
                        new.value.set_shape(rows + old.shape)
                elif not new.is_stacked:
                    new.value.contents = new.value.contents or old.contents
        return [values[id(tensor)] for tensor in function.outputs]

    def _node(self, node: Operation, inputs: list[Batched]) -> Sequence[Any]:
        if CUSTOM_GRADIENT in node.attrs:
            raise NotImplementedError("a custom gradient works on one row")
        if not any(each.is_stacked for each in inputs) and not varies(node):
            return [*map(self.shared, self._copy(node, [each.value for each in inputs]))]
        if node.type in ("Shape", "ShapeN", "Size", "Rank"):
            return [self.shared(self._measure(node, each)) for each in inputs]
        try:
            return self._by_rule(node, inputs)
        except NotImplementedError as error:
            handles = [each.value for each in inputs if each.is_stacked] + node.outputs
            if not self._may_loop or any(tensor.dtype._kind == "h" for tensor in handles):
                raise NotImplementedError(f"{node.type} cannot be vectorized: {error}") from None

        def one_row(rows: list[Tensor]) -> Sequence[Tensor]:
            given = iter(rows)
            return self._copy(node, [next(given) if x.is_stacked else x.value for x in inputs])

        return map_rows(one_row, [each.value for each in inputs if each.is_stacked], self._size)

    def _copy(self, node: Operation, inputs: list[Tensor]) -> Sequence[Tensor]:
        return apply_with_node(node.definition, inputs, node.attrs, node.name, node.origin)[0]

    def _measure(self, node: Operation, x: Batched) -> Tensor:
        """All rows have one shape, so what describes it has no batch axis."""
        dtype = node.outputs[0].dtype
        known = static_value(node.outputs[0]) if node.type != "ShapeN" else None
        if known is not None:
            return constant_of(known, dtype)
        shape = raw.Shape(x.value, out_type=dtype)[int(x.is_stacked) :]
        if node.type in ("Size", "Rank"):
            return raw.Prod(shape, 0) if node.type == "Size" else raw.Size(shape)
        return shape

    def _by_rule(self, node: Operation, inputs: list[Batched]) -> Sequence[Any]:
        attrs, op = node.attrs, node.definition
        if "_gradient_op_type" in attrs:
            raise NotImplementedError("its gradient is overridden")
        if op.name.endswith("PartitionedCall"):
            return self.apply(attrs["f"], inputs)
        if op.name in ("If", "StatelessIf", "Case", "StatelessCase"):
            return self._branches(node, inputs[0].shared, inputs[1:])
        if op.name in ("While", "StatelessWhile"):
            return self._loop(node, inputs)
        rule = None if op.batching_rule is None else op.batching_rule.bind(attrs, node.origin)
        if any(t.dtype is dtypes.variant for t in (*node.inputs, *node.outputs)):
            public = {name: value for name, value in attrs.items() if name[0] != "_"}
            of_lists = lists.RULES.get(op.name)
            rule = of_lists and functools.partial(of_lists, **public)
        if rule is None:
            raise NotImplementedError("it has no batching rule")
        return op.signature.flatten_outputs(rule(*op.signature.group_inputs(inputs, attrs)))

    def _branches(self, node: Operation, selector: Tensor, args: list[Batched]) -> list[Batched]:
        graphs, rows = [], []
        for branch in node.functions():
            graphs.append(BodyGraph("branch"))
            with graphs[-1].as_default():
                rows.append(self.apply(branch, args))
        flags = [any(each.is_stacked for each in column) for column in zip(*rows, strict=True)]
        results = []
        for graph, row in zip(graphs, rows, strict=True):
            with graph.as_default():
                results.append([*map(_with_flag, row, flags)])
        outputs = add_branches(selector, graphs, results, by_index="Case" in node.type)
        return [Batched(*pair, self._size) for pair in zip(outputs, flags, strict=True)]

    def _loop(self, node: Operation, args: list[Batched]) -> list[Batched]:
        """Vectorize a loop that takes the same number of steps for every row."""
        body, cond = node.attrs["body"], node.attrs["cond"]
        moving = [index for index in range(len(args)) if not is_invariant(body, index)]
        flags = [each.is_stacked for each in args]
        while True:  # A variable gains a batch axis once a step gives it one.
            loop, variables = Loop(BodyGraph("while_body")), {}
            for index in moving:
                initial, shape = _with_flag(args[index], flags[index]), body.inputs[index].shape
                if flags[index] and initial.dtype is not dtypes.variant:
                    shape = initial.shape[:1] + shape
                variables[index] = loop.carry(initial, shape)

            def seen(lookup: Any, variables: dict[int, Any] = variables) -> list[Batched]:
                return [
                    Batched(lookup(variables[i]), flags[i], self._size) if i in variables else each
                    for i, each in enumerate(args)
                ]

            with loop.body.as_default():
                results = self.apply(body, seen(lambda variable: variable))
                gained = [i for i in moving if results[i].is_stacked and not flags[i]]
                if not gained:
                    for index, variable in variables.items():
                        loop.advance(variable, _with_flag(results[index], flags[index]))
                    break
            for index in gained:
                flags[index] = True
        return seen(loop.finish(lambda now: self.apply(cond, seen(now))[0].shared))


def _with_flag(each: Batched, is_stacked: bool) -> Tensor:
    return lists.stacked(each) if is_stacked else each.value
