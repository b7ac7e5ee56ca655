"""Contractions of one or two tensors, written as an equation of axis labels."""

from __future__ import annotations

import functools
import math
import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import UNKNOWN, TensorShape, broadcast_shapes, unknown_shape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import size_along, widened
from headrace._engine.ops._rules import Batched, Gradients, conjugate, unbroadcast
from headrace._engine.ops.reductions import accurate_sum

ELLIPSIS = "."  # One character stands for `...` once an equation is parsed.
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")

einsum = define_op("Einsum", "inputs: N * T -> output: T", equation=str)


def parse(equation: str, count: int) -> tuple[list[str], str]:
    """The labels of each input and of the output. Without `->`, the output is implied."""
    left, arrow, output = "".join(equation.split()).partition("->")
    terms = [*left.split(","), output]
    if not all(map(_TERM.fullmatch, terms)):
        raise ValueError(f"{equation!r} is not an einsum equation, such as 'ij,jk->ik'.")
    *inputs, output = (term.replace("...", ELLIPSIS) for term in terms)
    labels = "".join(inputs)
    if len(inputs) != count:
        raise ValueError(f"{equation!r} describes {len(inputs)} inputs, but got {count}.")
    if not arrow:
        output = "".join(x for x in sorted(set(labels)) if x == ELLIPSIS or labels.count(x) == 1)
    if missing := set(output) - set(labels) - {ELLIPSIS}:
        raise ValueError(f"the output of {equation!r} has labels that no input has: {missing}.")
    return inputs, output


def contract(tensors: Sequence[Tensor], inputs: Sequence[str], output: str) -> Tensor:
    """Apply Einsum to parsed labels."""
    return einsum(list(tensors), equation=f"{','.join(inputs)}->{output}".replace(ELLIPSIS, "..."))


def _unused_labels(equation: str) -> str:
    return "".join(label for label in string.ascii_letters if label not in equation)


@functools.lru_cache(maxsize=1024)
def spell_out(equation: str, ranks: tuple[int, ...]) -> tuple[tuple[str, ...], str, str]:
    """The labels of inputs and output with new ones in place of `...`, and those new labels."""
    inputs, output = parse(equation, len(ranks))
    spans = []
    for term, rank in zip(inputs, ranks, strict=True):
        spans.append(rank - len(term.replace(ELLIPSIS, "")))
        if spans[-1] < 0 or (spans[-1] and ELLIPSIS not in term):
            raise ValueError(f"in {equation!r}, {term!r} does not fit an input of rank {rank}.")
    new = _unused_labels(equation)[: max(spans)]
    if new and ELLIPSIS not in output:
        raise ValueError(f"the output of {equation!r} needs '...', since its inputs use it.")
    spelled = [t.replace(ELLIPSIS, new[len(new) - n :]) for t, n in zip(inputs, spans, strict=True)]
    return tuple(spelled), output.replace(ELLIPSIS, new), new


@functools.lru_cache(maxsize=1024)
def label_sizes(equation: str, shapes: tuple[tuple[Any, ...], ...]) -> dict[str, Any]:
    """The size of each label of `spell_out`. Only axes under `...` broadcast."""
    inputs, _, broadcast = spell_out(equation, tuple(map(len, shapes)))
    sizes: dict[str, Any] = {}
    for term, shape in zip(inputs, shapes, strict=True):
        for label, size in zip(term, shape, strict=True):
            seen = sizes.setdefault(label, size)
            if label in broadcast:
                pair = broadcast_shapes(TensorShape([seen]), TensorShape([size]))
                sizes[label] = pair.as_list()[0]
            elif seen is None:
                sizes[label] = size
            elif size not in (None, seen):
                raise ValueError(
                    f"in {equation!r}, axis {label!r} has sizes {seen} and {size}. "
                    f"The input shapes are {', '.join(map(str, shapes))}."
                )
    return sizes


@einsum.shape
def _einsum_shape(inputs: list[Tensor], *, equation: str) -> TensorShape:
    output = parse(equation, len(inputs))[1]
    if len(inputs) > 2:
        raise ValueError(f"it takes one or two inputs, got {len(inputs)}. Use tf.einsum.")
    shapes: Any = tuple(x.shape.sizes for x in inputs)
    if None in shapes:
        return UNKNOWN if ELLIPSIS in output else unknown_shape(len(output))
    sizes = label_sizes(equation, shapes)
    return TensorShape([sizes[x] for x in spell_out(equation, tuple(map(len, shapes)))[1]])


def _distinct(labels: str) -> str:
    return "".join(dict.fromkeys(labels))


def _arranged(x: np.ndarray, labels: str, wanted: str) -> np.ndarray:
    """Take diagonals, sum away the labels that are not wanted, and put the others in order."""
    rest = "".join(label for label in _distinct(labels) if label not in wanted)
    if labels != wanted + rest:
        x = np.einsum(f"{labels}->{wanted}{rest}", x)
    return accurate_sum(x, tuple(range(len(wanted), x.ndim))).astype(x.dtype) if rest else x


def _multiply(arrays: list[np.ndarray], terms: Sequence[str], output: str) -> tuple[Any, str]:
    """Contract two arrays by one batched matrix product. Returns the result and its labels."""
    left, right = map(_distinct, terms)
    batch = "".join(x for x in output if x in left and x in right)
    inner = "".join(x for x in left if x in right and x not in output)
    rows = "".join(x for x in left if x in output and x not in right)
    columns = "".join(x for x in right if x in output and x not in left)
    a = _arranged(arrays[0], terms[0], batch + rows + inner)
    b = _arranged(arrays[1], terms[1], batch + inner + columns)
    count = len(batch)
    row_sizes, column_sizes = a.shape[count : count + len(rows)], b.shape[count + len(inner) :]
    depth = math.prod(a.shape[count + len(rows) :])
    a = a.reshape(*a.shape[:count], math.prod(row_sizes), depth)
    b = b.reshape(*b.shape[:count], depth, math.prod(column_sizes))
    product = a * b if depth == 1 else a @ b
    return product.reshape(product.shape[:count] + row_sizes + column_sizes), batch + rows + columns


@einsum.kernel
def _einsum_kernel(inputs: list[np.ndarray], *, equation: str) -> np.ndarray:
    if len(inputs) > 2:
        raise ValueError("it takes one or two inputs.")
    sizes = label_sizes(equation, tuple(x.shape for x in inputs))
    terms, output, _ = spell_out(equation, tuple(x.ndim for x in inputs))
    arrays, distinct = [widened(x) for x in inputs], _distinct(output)
    x, labels = _multiply(arrays, terms, distinct) if len(inputs) == 2 else (arrays[0], terms[0])
    x = _arranged(x, labels, distinct)
    if distinct == output:
        return x
    result = np.zeros([sizes[label] for label in output], x.dtype)
    np.einsum(f"{output}->{distinct}", result)[...] = x  # A repeated label fills a diagonal.
    return result


def _input_gradient(x: Tensor, own: str, factors: list[Tensor], terms: list[str]) -> Tensor:
    present = "".join(terms)
    named = own.replace(ELLIPSIS, "")
    kept = "".join(label for label in named if label in present)
    summed = "".join(label for label in _distinct(named) if label not in present)
    # The axes under `...` go first, where those that were broadcast can be summed away.
    prefix = ELLIPSIS if ELLIPSIS in present else ""
    gradient, labels = contract(factors, terms, prefix + kept), prefix + kept
    if summed:
        places = [own.index(label) for label in summed]
        axes = [i - len(own) if ELLIPSIS in own[:i] else i for i in places]
        ones = raw.Fill([size_along(x, axis) for axis in axes], 1, T=x.dtype)
        gradient, labels = (
            contract([gradient, ones], [labels, summed], prefix + named),
            prefix + named,
        )
    if prefix and len(factors) > 1:
        in_order = own in (labels, named)
        gradient = unbroadcast(gradient, x if in_order else contract([x], [own], labels))
        labels = labels if ELLIPSIS in own else named
    return gradient if labels == own else contract([gradient], [labels], own)


@einsum.gradient
def _einsum_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    equation, ranks = call.attrs["equation"], tuple(x.shape.rank for x in call.inputs)
    terms: Sequence[str]
    terms, output = parse(equation, len(ranks))
    if None not in ranks and sum(ELLIPSIS in term for term in terms) < 2:
        terms, output, _ = spell_out(equation, ranks)  # Nothing broadcasts, so nothing is undone.
    gradients: list[Tensor | None] = []
    for index, (x, needed) in enumerate(zip(call.inputs, call.needed, strict=True)):
        others = [i for i in range(len(terms)) if i != index and needed]
        factors = [upstream, *[conjugate(call.inputs[i]) for i in others]]
        labels = [output, *[terms[i] for i in others]]
        gradients.append(_input_gradient(x, terms[index], factors, labels) if needed else None)
    return gradients


@einsum.batching
def _einsum_batching(inputs: list[Batched], *, equation: str) -> Tensor:
    terms, output = parse(equation, len(inputs))
    label = _unused_labels(equation)[0]
    terms = [label * x.is_stacked + term for x, term in zip(inputs, terms, strict=True)]
    return contract([x.value for x in inputs], terms, label + output)
