"""Lazy arrays of known shape. Their operators record primitives, from which a back end makes loops.

A `Node` is a flat sequence of elements and a `Value` gives it a shape, so reshaping is free.
Broadcasting is explicit: the operands of a primitive all have its size. Shapes that do not fit
raise ValueError, and so does anything else that is left to the NumPy kernels.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType

Shape = tuple[int, ...]

_MAX_RANK = 8
_COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})
_serial = itertools.count()


class Node:
    """One primitive on `args`, or else one of these, which have a `detail`:

    "input": its buffer. "constant" (one element) and "table": its array. "count": a traced
    size. "range": nothing. "repeat": the (size, stride) of each axis along which it walks its
    argument. "reduce": a kind, then the sizes (outer, length, inner).
    """

    __slots__ = ("op", "dtype", "size", "args", "detail", "serial")

    def __init__(
        self, op: str, dtype: DType, size: int, args: Sequence[Node] = (), detail: Any = None
    ) -> None:
        self.op = op
        self.dtype = dtype
        self.size = size
        self.args = args
        self.detail = detail
        self.serial = next(_serial)  # Arguments come before their readers.


def stored(node: Node) -> Node:
    """A node with the same elements that is not a mere repetition of another."""
    return Node("copy", node.dtype, node.size, [node]) if node.op == "repeat" else node


def _repeated(node: Node, axes: Sequence[tuple[int, int]]) -> Node:
    size = math.prod([length for length, _ in axes])
    if size == node.size:
        return node
    source = node.args[0] if node.op == "repeat" else node
    if source.size == 1:
        return Node("repeat", node.dtype, size, [source], ((size, 0),))
    merged: list[tuple[int, int]] = []
    for length, stride in axes:
        if merged and merged[-1][1] == length * stride:
            merged[-1] = merged[-1][0] * length, stride
        elif length != 1:
            merged.append((length, stride))
    if len(merged) > _MAX_RANK:
        raise ValueError("too many axes.")
    return Node("repeat", node.dtype, size, [stored(node)], tuple(merged))


def _binary(op: str, swap: bool = False) -> Any:
    return lambda x, y: compute(op, y, x) if swap else compute(op, x, y)


class Value:
    """A node with a shape. `known` is its array, if that is known already."""

    __slots__ = ("node", "shape", "dtype", "known")

    def __init__(self, node: Node, shape: Shape, known: Any = None) -> None:
        self.node = node
        self.shape = shape
        self.dtype = node.dtype
        self.known = known

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __pow__ = _binary("power")
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    equals, differs = _binary("equal"), _binary("not_equal")

    def __neg__(self) -> Value:
        return compute("negate", self)

    def __abs__(self) -> Value:
        return compute("absolute", self)

    def integers(self) -> list[int]:
        """The elements of a scalar or vector of sizes or axes."""
        if self.known is None or len(self.shape) > 1:
            raise ValueError("expected a known scalar or vector.")
        return self.known.ravel().tolist()

    def cast(self, dtype: DType) -> Value:
        """The elements in another dtype."""
        return self if dtype is self.dtype else compute(f"to_{dtype.name}", self, dtype=dtype)

    def reshape(self, *shape: int) -> Value:
        """The same elements in the same order."""
        if math.prod(shape) != self.node.size or min(shape, default=0) < 0:
            raise ValueError(f"cannot reshape {self.shape} to {shape}.")
        return Value(self.node, shape)

    def broadcast_to(self, shape: Shape) -> Value:
        """The elements, repeated along new axes and along those of size 1."""
        if shape == self.shape:
            return self
        if len(shape) < len(self.shape) or min(shape, default=0) < 0:
            raise ValueError(f"cannot broadcast {self.shape} to {shape}.")
        axes, stride = [], 1
        for size, own in itertools.zip_longest(shape[::-1], self.shape[::-1], fillvalue=1):
            if own not in (1, size):
                raise ValueError(f"cannot broadcast {self.shape} to {shape}.")
            axes.append((size, 0 if own == 1 else stride))
            stride *= own
        return Value(_repeated(self.node, axes[::-1]), shape)

    def reduce(self, kind: str, axes: Sequence[int], keep_dims: bool = True) -> Value:
        """The "sum", "product", "least" or "greatest" along some axes."""
        rank = len(self.shape)
        reduced = {axis % rank for axis in axes if -rank <= axis < rank}
        if len(reduced) != len(axes) or any(self.shape[axis] == 0 for axis in reduced):
            raise ValueError(f"cannot reduce {self.shape} along {axes}.")
        node, inner = self.node, 1
        backwards = [axis for axis in reversed(range(rank)) if self.shape[axis] != 1]
        for is_reduced, group in itertools.groupby(backwards, reduced.__contains__):
            length = math.prod([self.shape[axis] for axis in group])
            if is_reduced:
                size = node.size // length
                detail = kind, size // max(inner, 1), length, inner
                node = Node("reduce", node.dtype, size, [stored(node)], detail)
            else:
                inner *= length
        kept = [(1 if axis in reduced else size, axis) for axis, size in enumerate(self.shape)]
        return Value(node, tuple([size for size, axis in kept if keep_dims or axis not in reduced]))

    def sum(self, *axes: int) -> Value:
        """The sum along axes, which stay with size 1."""
        return self.reduce("sum", axes)


def constant(value: Any, dtype: DType) -> Value:
    """A number or an array."""
    if not isinstance(value, (int, float, list, np.ndarray, np.generic)):  # A size being traced.
        return Value(Node("count", dtype, 1, (), value), ())
    array = np.asarray(value, dtype.numpy)
    op = "constant" if array.size == 1 else "table"
    return Value(Node(op, dtype, array.size, (), array), array.shape, array)


def counting(size: int, dtype: DType) -> Value:
    """The numbers from 0 up to `size`."""
    if size < 0:
        raise ValueError("a size must not be negative.")
    return Value(Node("range", dtype, size), (size,))


def _common_shape(values: Sequence[Value]) -> Shape:
    shapes = {value.shape for value in values} - {()}
    if len(shapes) <= 1:
        return shapes.pop() if shapes else ()
    columns = itertools.zip_longest(*[shape[::-1] for shape in shapes], fillvalue=1)
    return tuple([max(column) if min(column) else 0 for column in columns][::-1])


def compute(op: str, *operands: Any, dtype: DType | None = None) -> Value:
    """Apply a primitive, with broadcasting. Numbers take the dtype of the last array."""
    like = [x for x in operands if isinstance(x, Value)][-1].dtype
    values = [x if isinstance(x, Value) else constant(x, like) for x in operands]
    shape = _common_shape(values)
    args = [value.broadcast_to(shape).node for value in values]
    dtype = dtype or (dtypes.bool if op in _COMPARISONS else like)
    if args[0].size and all(arg.op == "repeat" for arg in args):
        # If all operands repeat in the same way, it is the result that should.
        patterns = {arg.detail for arg in args if arg.args[0].size > 1}
        if len(patterns) <= 1:
            size = max(arg.args[0].size for arg in args)
            small = Node(op, dtype, size, [_repeated(arg.args[0], [(size, 0)]) for arg in args])
            return Value(_repeated(small, patterns.pop() if patterns else args[0].detail), shape)
    return Value(Node(op, dtype, args[0].size, args), shape)


def where(condition: Value, x: Any, y: Any) -> Value:
    """`x` where the condition holds, else `y`. One of the two must be an array."""
    return compute("select", condition, x, y)
