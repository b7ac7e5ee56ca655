"""Works out, while compiling, how many steps a loop takes and how long its lists get.

It runs the loop on what is known, which is mostly counters, and follows the lengths of lists.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.backends.xla.lists import ListValue
from headrace._engine.backends.xla.lowering import Value, is_known
from headrace._engine.backends.xla.values import Unread, array_key, is_traced
from headrace._engine.compiler.cleanup import CASES, IFS, LOOPS
from headrace._engine.core.errors import OpError
from headrace._engine.core.function import Function, all_nodes
from headrace._engine.core.graph import Operation
from headrace._engine.ops.control_flow import is_true

_SMALL = 64
_STEPS = 256  # How far a loop is followed if none of its lists grows,
_STEPS_FOR_LISTS = 1 << 18  # and if one does.
# A value is an ndarray, a `Length`, a tracer for its shape, or one of these:
_UNKNOWN = None
_UNDECIDED = object()  # A condition that is unknown now, but that what is known may make false.
_OF_SHAPE: dict[str, Any] = {"Shape": tuple, "Size": np.prod, "Rank": len}


class Length(NamedTuple):
    """Bounds on the length of a list, and the most that it has had."""

    low: int
    high: int
    peak: int

    def changed(self, low: int, high: int) -> Length:
        return Length(low, high, max(self.peak, high))


class Trips(NamedTuple):
    """The number of steps if it is known, and what is known of each variable afterwards."""

    steps: int | None
    finals: Sequence[Any]


def _grows(node: Operation) -> bool:
    is_growing = node.type in ("TensorListPushBack", "TensorListResize")
    return is_growing or node.attrs.get("resize_if_index_out_of_bounds", False)


def follow_loop(cond: Function, body: Function, args: Sequence[Value]) -> Trips:
    """What can be said of a While node with these inputs."""
    budget = _STEPS_FOR_LISTS if any(map(_grows, all_nodes(body))) else _STEPS
    with np.errstate(all="ignore"):
        return _Follower(budget).loop(cond, body, list(map(_abstract, args)))


def _abstract(value: Value) -> Any:
    if isinstance(value, ListValue):
        if is_known(value.length):
            return Length(*[int(value.length)] * 3)
        return Length(0, value.capacity, value.capacity)
    if is_known(value) and not isinstance(value, Unread):
        return value
    return value if is_traced(value) else _UNKNOWN


def _either(a: Any, b: Any) -> Any:
    if a is b or (is_known(a) and is_known(b) and array_key(a) == array_key(b)):
        return a
    if isinstance(a, Length) and isinstance(b, Length):
        return Length(min(a.low, b.low), max(a.high, b.high), max(a.peak, b.peak))
    can_be_false = [x is _UNDECIDED or (is_known(x) and x.dtype == bool) for x in (a, b)]
    return _UNDECIDED if all(can_be_false) else _UNKNOWN


class _Follower:
    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._useful: dict[Function, list[Operation]] = {}
        self._kernels: dict[Operation, Any] = {}

    def loop(self, cond: Function, body: Function, values: list[Any]) -> Trips:
        exits: list[Any] | None = None  # What holds wherever the loop may have stopped.
        steps = 0
        while self._budget > 0:
            (test,) = self._call(cond, values)
            if not is_known(test) and test is not _UNDECIDED:
                break
            if test is _UNDECIDED or not is_true(test):
                count = steps if exits is None else None
                exits = values if exits is None else list(map(_either, exits, values))
                if test is not _UNDECIDED:
                    return Trips(count, exits)
            values = self._call(body, values)
            steps, self._budget = steps + 1, self._budget - 1
        return Trips(None, [_UNKNOWN] * len(values))

    def _call(self, function: Function, args: Sequence[Any]) -> list[Any]:
        values = dict(zip(map(id, function.inputs), args, strict=True))
        useful = []
        for node in self._useful.get(function, function.nodes):
            results = self._node(node, [values.get(id(x)) for x in node.inputs])
            # What tells nothing at one step is not tried again, which keeps the steps short.
            if any(result is not _UNKNOWN for result in results):
                useful.append(node)
                values.update(zip(map(id, node.outputs), results, strict=False))
        self._useful[function] = useful
        return [values.get(id(x)) for x in function.outputs]

    def _node(self, node: Operation, args: list[Any]) -> Sequence[Any]:
        kind, attrs = node.type, node.attrs
        if kind == "Const":
            return [attrs["value"]]
        if kind in LOOPS:
            has_lists = any(isinstance(x, Length) for x in args)
            return self.loop(attrs["cond"], attrs["body"], args).finals if has_lists else ()
        if kind in IFS or kind in CASES:
            return self._choice(node, *args)
        if args and isinstance(args[0], Length):
            return _of_list(node, *args)
        if kind in _OF_SHAPE and (is_traced(args[0]) or is_known(args[0])):
            return [np.array(_OF_SHAPE[kind](args[0].shape), node.outputs[0].dtype.numpy)]
        if args and all(is_known(x) and x.size <= _SMALL for x in args):
            return self._computed(node, args)
        if kind == "LogicalAnd" and node.outputs[0].shape.rank == 0:
            if any(is_known(x) and not x for x in args):
                return [np.array(False)]
            return [_UNDECIDED] * any(is_known(x) or x is _UNDECIDED for x in args)
        return ()

    def _choice(self, node: Operation, selector: Any, *args: Any) -> Sequence[Any]:
        branches = node.functions()
        if node.type in IFS:
            branches = [node.attrs["else_branch"], node.attrs["then_branch"]]
        if is_known(selector):
            index = is_true(selector) if node.type in IFS else selector.item()
            return self._call(branches[index if 0 <= index < len(branches) else -1], args)
        results = [self._call(branch, args) for branch in branches]
        return [functools.reduce(_either, column) for column in zip(*results, strict=True)]

    def _computed(self, node: Operation, args: list[np.ndarray]) -> Sequence[Any]:
        try:
            if node not in self._kernels:
                sizes = [x.shape.num_elements() or 0 for x in node.outputs]
                is_plain = all(x.dtype.is_numpy_compatible for x in node.outputs)
                if node.effect or node.functions() or not is_plain or sum(sizes) > _SMALL:
                    return ()
                self._kernels[node] = node.definition.bind_kernel(node.attrs, node.origin)
            return self._kernels[node](*args)
        except (ValueError, TypeError, IndexError, ArithmeticError, NotImplementedError, OpError):
            return ()


def _of_list(node: Operation, length: Length, *args: Any) -> Sequence[Any]:
    low, high, _ = length
    if node.type == "TensorListPushBack":
        return [length.changed(low + 1, high + 1)]
    if node.type == "TensorListPopBack":
        return [length.changed(max(low - 1, 0), max(high - 1, 0))]
    if node.type == "TensorListLength":
        return [np.array(low, np.int32)] * (low == high)
    if node.type == "TensorListSetItem" and not _grows(node):
        return [length]
    if not _grows(node) or not is_known(args[0]):
        return ()
    size = args[0].item()
    if node.type == "TensorListResize":
        return [length.changed(size, size)]
    return [length.changed(max(low, size + 1), max(high, size + 1))]
