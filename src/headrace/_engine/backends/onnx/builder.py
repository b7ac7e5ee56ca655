"""Collects ONNX nodes. It holds plain Python, so deciding what can be lowered needs no `onnx`."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import Rule
from headrace._engine.core.static import static_value

# ONNX Runtime and its providers have kernels for few other dtypes.
FLOAT = frozenset({dtypes.float32})
NUMERIC = FLOAT | {dtypes.int32, dtypes.int64}
MOVABLE = NUMERIC | {dtypes.bool, dtypes.uint8, dtypes.int8, dtypes.float64}
TYPE_NUMBERS = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float64": 11,
}
RULES: dict[str, tuple[Rule, Collection[DType]]] = {}


class UnsupportedError(Exception):
    """A node cannot be lowered. The message says why."""


class Value:
    """A tensor of the ONNX graph. Inputs of rules also have a shape, a dtype and maybe a value."""

    shape: tuple[int, ...]
    dtype: DType

    def __init__(self, name: str, known: np.ndarray | None = None) -> None:
        self.name, self.known = name, known

    def ints(self) -> list[int]:
        """The elements, which must be known by now."""
        if self.known is None:
            raise UnsupportedError("a size, axis or bound depends on the data")
        return self.known.ravel().tolist()


def lowers(op_types: str, allowed: Collection[DType] = FLOAT) -> Callable[[Any], Any]:
    """Register `rule(builder, *inputs, <attributes>)` for ops whose `T` is among `allowed`."""

    def register(rule: Any) -> Any:
        RULES.update(dict.fromkeys(op_types.split(), (Rule(rule), allowed)))
        return rule

    return register


class Builder:
    """`b.Relu(x)` adds a node. Inputs may be Values, arrays, or lists of integers."""

    def __init__(self, prefix: str = "_") -> None:
        self.nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self.constants: dict[str, np.ndarray] = {}
        self.output_shapes: list[Any] = []  # Those of the node that is being lowered.
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def constant(self, array: np.ndarray) -> Value:
        """A value that is stored in the model only if a node reads it."""
        return Value(next(self._names), array)

    def name_of(self, item: Any) -> str:
        """The name under which a node reads an input."""
        if item is None:
            return ""
        if not isinstance(item, Value):
            item = self.constant(np.asarray(item, None if hasattr(item, "dtype") else np.int64))
        if item.known is not None:
            self.constants[item.name] = item.known
        return item.name

    def add(self, op_type: str, inputs: Sequence[Any], count: int, **attrs: Any) -> list[Value]:
        """Add a node with `count` outputs."""
        outputs = [next(self._names) for _ in range(count)]
        self.nodes.append((op_type, [*map(self.name_of, inputs)], outputs, attrs))
        return [*map(Value, outputs)]

    def __getattr__(self, op_type: str) -> Callable[..., Value]:
        return lambda *inputs, **attrs: self.add(op_type, inputs, 1, **attrs)[0]

    def transposed(self, x: Value, perm: Sequence[int]) -> Value:
        """A transpose, done now for constants such as weights."""
        if list(perm) == sorted(perm):
            return x
        return (
            self.Transpose(x, perm=list(perm))
            if x.known is None
            else self.constant(x.known.transpose(perm))
        )

    def reshaped(self, x: Value, shape: Sequence[int]) -> Value:
        """A reshape, done now for constants."""
        return (
            self.Reshape(x, list(shape))
            if x.known is None
            else self.constant(x.known.reshape(shape))
        )

    def lower(self, node: Operation, inputs: Sequence[Value]) -> list[Value | None]:
        """Lower one node. None stands for an output that has no counterpart."""
        known = [static_value(output) for output in node.outputs]
        if known and all(value is not None for value in known):
            check_tensors(node.outputs)
            return [self.constant(value) for value in known]  # type: ignore[arg-type]
        if node.type not in RULES:
            raise UnsupportedError("it has no lowering to ONNX")
        rule, allowed = RULES[node.type]
        if (dtype := node.attrs.get("T")) is not None and dtype not in allowed:
            raise UnsupportedError(f"it is not lowered for {dtype.name}")
        check_tensors([*node.inputs, node.outputs[0]])
        typed = [Value(value.name, value.known) for value in inputs]
        for value, tensor in zip(typed, node.inputs, strict=True):
            value.shape, value.dtype = tuple(tensor.shape), tensor.dtype
        self.output_shapes = [output.shape.sizes for output in node.outputs]
        result = rule.bind(node.attrs)(
            self, *node.definition.signature.group_inputs(typed, node.attrs)
        )
        results = [result] if isinstance(result, Value) else list(result)
        return results + [None] * (len(node.outputs) - len(results))


def check_tensors(tensors: Sequence[Any]) -> None:
    """Raise UnsupportedError unless ONNX can hold these tensors with fixed shapes."""
    for tensor in tensors:
        if tensor.dtype not in MOVABLE:
            raise UnsupportedError(f"it has a {tensor.dtype.name} tensor")
        if not tensor.shape.is_fully_defined():
            raise UnsupportedError("a shape depends on the data")
        if 0 in tensor.shape and static_value(tensor) is None:
            raise UnsupportedError("it has an empty tensor")
