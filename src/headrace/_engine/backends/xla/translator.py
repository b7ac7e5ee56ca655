"""Runs a function's nodes on JAX tracers, which builds one XLA program."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from headrace._engine.backends.xla.lowering import (
    Lowering,
    NeedsValues,
    Value,
    find_lowering,
    is_known,
)
from headrace._engine.backends.xla.values import Opaque, Slot, Unread
from headrace._engine.core import dtypes
from headrace._engine.core.devices import placement
from headrace._engine.core.dispatch import run_reference
from headrace._engine.core.dtypes import as_dtype
from headrace._engine.core.errors import InvalidArgumentError, OpError
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.origin import describe, located
from headrace._engine.core.registry import Effect
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Contents, SymbolicTensor

_SMALL = 4096  # Up to this many elements, NumPy computes what is known.
_REPEATING = frozenset({"Fill", "BroadcastTo", "Tile"})  # Their results can dwarf their inputs.
_READING_SHAPES = frozenset({"Shape", "ShapeN", "Size", "Rank", "VariableShape", "ZerosLike"})
_MISSING = object()  # Stands for the outputs of a node that could not be compiled.
_MAX_LISTED = 3
NO_RULE = "it has no XLA lowering."


class NotCompilable(InvalidArgumentError):
    """Lists the ops that XLA cannot compile. It might if the inputs in `wanted` were known."""

    problems: Sequence[tuple[Operation, str]] = ()
    wanted: Sequence[Value] = ()
    first: Operation  # The first of the function's own nodes that is at fault.

    @classmethod
    def listing(
        cls, name: str, problems: Sequence[tuple[Operation, str]], wanted: Sequence[Value] = ()
    ) -> NotCompilable:
        """The error for some nodes of a function, each with its reason."""
        groups: dict[tuple[str, str], list[str]] = {}
        for node, reason in problems:
            groups.setdefault((node.type, reason), []).append(describe(node.type, node.origin))
        lines = [f"XLA cannot compile these ops of {name}:"]
        for (_, reason), places in groups.items():
            more = f" and {len(places) - _MAX_LISTED} more" * (len(places) > _MAX_LISTED)
            lines.append(f"  {', '.join(places[:_MAX_LISTED])}{more}: {reason}")
        error = cls(None, None, "\n".join(lines))
        error.problems, error.wanted, error._located = problems, wanted, True
        return error


@contextlib.contextmanager
def jax_settings() -> Iterator[None]:
    """What every trace and call needs, whatever other users of JAX in this process have set."""
    precision = "tensorfloat32" if placement.allows_tensor_float_32 else "highest"
    with (
        jax.enable_x64(True),
        jax.default_matmul_precision(precision),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


def translate(function: Function, inputs: Sequence[Value]) -> list[Value]:
    """Apply a function that has been through `programs.prepared` to traced values.

    Call it under `jax_settings`. A variable is a Slot, which assignments change.
    """
    values = {id(tensor): value for tensor, value in zip(function.inputs, inputs, strict=True)}
    problems: list[tuple[Operation, str]] = []
    wanted: list[SymbolicTensor] = []
    for node in function.nodes:
        args = [values[id(tensor)] for tensor in node.inputs]
        results: Sequence[Value] = [_MISSING] * len(node.outputs)
        before = len(problems)
        if any(arg is _MISSING for arg in args):
            problems += _without_rules([node])
            wanted += _static_inputs(node, node.inputs)
        else:
            try:
                results = _outputs(node, args)
            except NotCompilable as error:
                problems += error.problems
                wanted += _tensors_of(error.wanted, node, args)
            except OpError:
                if not problems:  # Else it may come of what an earlier node has left undone.
                    raise
            except NotImplementedError as error:
                problems.append((node, str(error)))
                needed = error.values if isinstance(error, NeedsValues) else like_sizes(args)
                wanted += _tensors_of(needed, node, args)
        if problems and not before:
            first = node
        for tensor, result in zip(node.outputs, results, strict=True):
            values.setdefault(id(tensor), result)  # A fed output keeps the fed value.
    if problems:
        failure = NotCompilable.listing(function.name, problems, _sources(function, wanted, values))
        failure.first = first
        raise failure
    return [values[id(tensor)] for tensor in function.outputs]


def rule_for(node: Operation) -> Lowering | None:
    """The lowering of a node. Ops such as AddN have another for lists and optionals."""
    special = node.attrs.get("T") is dtypes.variant and find_lowering(f"{node.type}:variant")
    return special or find_lowering(node.type)


def _outputs(node: Operation, args: list[Value]) -> Sequence[Value]:
    if node.type == "Const" and node.outputs[0].dtype is not dtypes.variant:
        return [node.attrs["value"]]
    lowering = rule_for(node)
    is_foldable = _is_foldable(node) and all(map(is_known, args))
    if is_foldable and (lowering is None or _has_strings(node) or _is_small(node, args)):
        return _folded(node, args)
    if lowering is None:
        raise NeedsValues(NO_RULE, [])
    unknown = [arg for arg in _static_inputs(node, args) if not is_known(arg)]
    if unknown:
        raise NeedsValues("a shape, an axis or a size depends on what is computed.", unknown)
    signature = node.definition.signature
    try:
        if not lowering.takes_objects:
            _refuse_objects(node, args)
        _check_shapes(node, args)
        rule = lowering.rule.bind(node.attrs, node.origin)
        results = signature.flatten_outputs(rule(*signature.group_inputs(args, node.attrs)))
    except (NotImplementedError, NotCompilable):
        raise
    except (ValueError, TypeError, IndexError, ArithmeticError, OpError) as error:
        raise located(error, node.type, node.origin) from None
    if is_foldable and node.type in _REPEATING and results[0].size <= _SMALL:
        return _folded(node, args)
    return [_cast(result, x.dtype) for result, x in zip(results, node.outputs, strict=True)]


def _is_foldable(node: Operation) -> bool:
    is_plain = all(x.dtype.is_numpy_compatible for x in (*node.inputs, *node.outputs))
    is_pure = node.definition.effect is Effect.NONE and not node.functions()
    return is_plain and is_pure and node.type != "FakeParam"


def _is_small(node: Operation, args: list[np.ndarray]) -> bool:
    return node.type not in _REPEATING and all(arg.size <= _SMALL for arg in args)


def _has_strings(node: Operation) -> bool:
    return any(x.dtype is dtypes.string for x in (*node.inputs, *node.outputs))


def _folded(node: Operation, args: list[np.ndarray]) -> list[np.ndarray]:
    return run_reference(node.definition, node.attrs, node.origin)(*map(np.asarray, args))


def _refuse_objects(node: Operation, args: list[Value]) -> None:
    if _has_strings(node):
        raise NeedsValues("XLA has no strings.", [])
    if any(not x.dtype.is_numpy_compatible for x in (*node.inputs, *node.outputs)):
        raise NeedsValues("it compiles only for numbers.", [])


def _check_shapes(node: Operation, args: list[Value]) -> None:
    """Run the shape rule on the real shapes, so that no lowering has to repeat its checks."""
    op = node.definition
    if op.shape_rule is None or node.functions():
        return
    tensors = []
    for source, arg in zip(node.inputs, args, strict=True):
        if isinstance(arg, (Opaque, Unread)):
            return
        tensors.append(tensor := SymbolicTensor(node, 0, source.dtype, TensorShape.of(arg.shape)))
        if is_known(arg):
            tensor.known = arg
        elif isinstance(arg, Slot) and arg.value is not None:
            tensor.contents = Contents(TensorShape.of(arg.value.shape), as_dtype(arg.value.dtype))
    op.shape_rule.bind(node.attrs)(*op.signature.group_inputs(tensors, node.attrs))


def _cast(value: Value, dtype: dtypes.DType) -> Value:
    if isinstance(value, (Slot, Opaque, Unread)):
        return value
    if isinstance(value, jax.Array):
        is_exact = value.dtype == dtype.numpy and not value.weak_type
        return value if is_exact else value.astype(dtype.numpy)
    return np.asarray(value, dtype.numpy)


def _static_inputs(node: Operation, inputs: Sequence[Any]) -> list[Any]:
    lowering = find_lowering(node.type)
    if lowering is None or not lowering.static:
        return []
    grouped = node.definition.signature.group_inputs(inputs, node.attrs)
    chosen = [grouped[index] for index in lowering.static]
    return [x for item in chosen for x in (item if isinstance(item, list) else [item])]


def like_sizes(args: Sequence[Value]) -> list[Value]:
    """The traced inputs that a rule which gave up may have wanted to know."""
    traced = [arg for arg in args if isinstance(arg, jax.Array)]
    return [x for x in traced if x.dtype.kind in "iu" and x.ndim < 2 and math.prod(x.shape) <= 8]


def _tensors_of(
    needed: Sequence[Value], node: Operation, args: Sequence[Value]
) -> list[SymbolicTensor]:
    ids = set(map(id, needed))
    return [tensor for tensor, arg in zip(node.inputs, args, strict=True) if id(arg) in ids]


def _without_rules(nodes: Iterable[Operation]) -> Iterator[tuple[Operation, str]]:
    for node in nodes:
        if node.type != "Const" and find_lowering(node.type) is None:
            yield node, NO_RULE
        for function in node.functions():
            yield from _without_rules(function.nodes)


def _sources(
    function: Function, wanted: list[SymbolicTensor], values: dict[int, Value]
) -> list[Value]:
    """The inputs of a function, not yet known, that some tensors are computed from."""
    inputs = set(map(id, function.inputs))
    seen: set[int] = set()
    while wanted:
        tensor = wanted.pop()
        if id(tensor) in seen or is_known(values[id(tensor)]):
            continue
        seen.add(id(tensor))
        if id(tensor) not in inputs and tensor.op.type not in _READING_SHAPES:
            wanted += tensor.op.inputs
    return [values[key] for key in seen & inputs]
