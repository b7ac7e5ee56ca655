"""Ops that treat the last axis of a tensor as a set, or as a sequence to compare."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._sparse_rules import (
    check_inside,
    check_ordered,
    check_parts,
    parts_shapes,
    sparse_input,
)

_Groups = dict[tuple[int, ...], list[Any]]
_TYPES = dtypes.SIGNED | {dtypes.uint8, dtypes.uint16, dtypes.string}
_OPERATIONS = {
    "a-b": operator.sub,
    "b-a": lambda a, b: b - a,
    "intersection": operator.and_,
    "union": operator.or_,
}


def _groups(parts: Sequence[np.ndarray], validate: bool) -> tuple[_Groups, list[int]]:
    """The values of a dense or sparse tensor by leading coordinates, and the leading sizes."""
    sizes = list(parts[0].shape) if len(parts) == 1 else parts[2].tolist()
    if len(sizes) < 2:
        raise ValueError(f"each operand must have rank 2 or more, got the shape {sizes}.")
    if len(parts) == 1:
        return {key: parts[0][key].tolist() for key in np.ndindex(*sizes[:-1])}, sizes[:-1]
    indices, values, shape = parts
    check_parts(indices, values, shape)
    check_inside(indices, shape)
    if validate:
        check_ordered(indices)
    groups: _Groups = {}
    for key, value in zip(indices[:, :-1].tolist(), values.tolist(), strict=True):
        groups.setdefault(tuple(key), []).append(value)
    return groups, sizes[:-1]


def _define_set_operation(first: str, second: str) -> None:
    inputs = [
        f"{name}: T" if kind == "Dense" else sparse_input(f"{name}_")
        for name, kind in (("set1", first), ("set2", second))
    ]
    op = define_op(
        f"{first}To{second}SetOperation",
        f"{', '.join(inputs)} -> {sparse_input('result_')}",
        set_operation=Attr("string", allowed=frozenset(_OPERATIONS)),
        validate_indices=True,
        T=_TYPES,
    ).no_gradient()
    middle = 1 if first == "Dense" else 3
    op.shape(lambda *x: parts_shapes(x[0].shape.rank if first == "Dense" else x[2].shape[0]))

    @op.kernel
    def kernel(*given: np.ndarray, set_operation: str, validate_indices: bool) -> Any:
        a, sizes = _groups(given[:middle], validate_indices)
        b, others = _groups(given[middle:], validate_indices)
        if sizes != others:
            raise ValueError(f"all sizes but the last must be equal, got {sizes} and {others}.")
        indices, values, longest = [], [], 0
        for key in sorted(a.keys() | b.keys()):
            members = sorted(_OPERATIONS[set_operation]({*a.get(key, ())}, {*b.get(key, ())}))
            indices += [(*key, place) for place in range(len(members))]
            values += members
            longest = max(longest, len(members))
        return np.reshape(indices, (-1, len(sizes) + 1)), values, [*sizes, longest]


_define_set_operation("Dense", "Dense")
_define_set_operation("Dense", "Sparse")
_define_set_operation("Sparse", "Sparse")

set_size = define_op(
    "SetSize", f"{sparse_input('set_')} -> size: int32", validate_indices=True, T=_TYPES
).no_gradient()
set_size.shape(lambda indices, values, shape: value_as_shape(shape)[:-1])


@set_size.kernel
def _set_size_kernel(*parts: np.ndarray, validate_indices: bool) -> np.ndarray:
    groups, sizes = _groups(parts, validate_indices)
    result = np.zeros(sizes, np.int32)
    for key, members in groups.items():
        result[key] = len(set(members))
    return result


def _levenshtein(a: list[Any], b: list[Any]) -> int:
    codes = {item: number for number, item in enumerate(b)}
    targets, steps = np.array([codes[item] for item in b]), np.arange(len(b) + 1)
    costs = steps.copy()
    for item in a:
        costs[1:] = np.minimum(costs[1:] + 1, costs[:-1] + (targets != codes.get(item, -1)))
        costs[0] += 1
        costs = np.minimum.accumulate(costs - steps) + steps  # Any run of insertions.
    return int(costs[-1])


edit_distance = define_op(
    "EditDistance",
    f"{sparse_input('hypothesis_')}, {sparse_input('truth_')} -> output: float32",
    normalize=True,
).no_gradient()


@edit_distance.shape
def _edit_distance_shape(*inputs: Tensor) -> TensorShape:
    a, b = (value_as_shape(shape)[:-1] for shape in inputs[2::3])
    a.assert_same_rank(b)
    if a.rank is None or b.rank is None:
        return TensorShape(None)
    return TensorShape([None if None in pair else max(pair) for pair in zip(a, b, strict=True)])


@edit_distance.kernel
def _edit_distance_kernel(*inputs: np.ndarray, normalize: bool) -> np.ndarray:
    (guesses, sizes), (truths, others) = _groups(inputs[:3], False), _groups(inputs[3:], False)
    result = np.zeros([max(pair) for pair in zip(sizes, others, strict=True)], np.float32)
    for key in guesses.keys() | truths.keys():
        truth = truths.get(key, [])
        result[key] = np.divide(
            _levenshtein(guesses.get(key, []), truth), len(truth) if normalize else 1
        )
    return result
