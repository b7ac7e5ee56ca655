"""Cutting strings into tokens, and joining neighbouring tokens."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._sparse_rules import parts_shapes, ranks_in_groups
from headrace._engine.ops._strings import (
    check_scalar,
    checked_splits,
    encoded,
    row_splits,
    scalar,
    strings,
)

_SPARSE = "indices: int64, values: string, shape: int64"


def _split_shape(x: Tensor, separator: Tensor) -> Any:
    x.shape.with_rank(1)
    check_scalar(separator, "the separator")
    return parts_shapes(2)


def _tokens(x: np.ndarray, cut: Callable[[bytes], list[bytes]]) -> Any:
    if x.ndim != 1:
        raise ValueError
    rows = list(map(cut, x.tolist()))
    counts = np.fromiter(map(len, rows), np.int64, len(rows))
    indices = np.stack([np.repeat(np.arange(len(rows)), counts), ranks_in_groups(counts)], 1)
    return indices, strings(itertools.chain.from_iterable(rows)), [len(rows), counts.max(initial=0)]


split = define_op(
    "StringSplit", f"input: string, delimiter: string -> {_SPARSE}", skip_empty=True
).no_gradient()
split.shape(_split_shape)


@split.kernel
def _split_kernel(x: np.ndarray, delimiter: np.ndarray, *, skip_empty: bool) -> Any:
    each = scalar(delimiter, "delimiter")  # Every one of its bytes separates.
    as_first = bytes.maketrans(each, each[:1] * len(each))

    def cut(item: bytes) -> list[bytes]:
        if not each or not item:
            return [item[i : i + 1] for i in range(len(item))]
        tokens = item.translate(as_first).split(each[:1])
        return list(filter(None, tokens)) if skip_empty else tokens

    return _tokens(x, cut)


split_v2 = define_op(
    "StringSplitV2", f"input: string, sep: string -> {_SPARSE}", maxsplit=-1
).no_gradient()
split_v2.shape(_split_shape)


@split_v2.kernel
def _split_v2_kernel(x: np.ndarray, sep: np.ndarray, *, maxsplit: int) -> Any:
    separator = scalar(sep, "sep") or None

    def cut(item: bytes) -> list[bytes]:
        tokens = item.split(separator, maxsplit) if maxsplit else [item]
        # Unlike Python, TensorFlow gives what follows the last allowed token, even if it is empty.
        return [*tokens, b""] if separator is None and len(tokens) == maxsplit else tokens

    return _tokens(x, cut)


ngrams = define_op(
    "StringNGrams",
    "data: string, data_splits: Tsplits -> ngrams: string, ngrams_splits: Tsplits",
    separator=str,
    ngram_widths=Attr("list(int)"),
    left_pad=str,
    right_pad=str,
    pad_width=int,
    preserve_short_sequences=bool,
    Tsplits=Attr("type", dtypes.int64, dtypes.INDICES),
).no_gradient()
ngrams.shape(lambda data, splits: ([None], splits.shape.with_rank(1)))


@ngrams.kernel
def _ngrams_kernel(
    data: np.ndarray, splits: np.ndarray, *, separator: str, ngram_widths: tuple[int, ...],
    left_pad: str, right_pad: str, pad_width: int, preserve_short_sequences: bool,
) -> Any:  # fmt: skip
    if min(ngram_widths, default=1) < 1:
        raise ValueError(f"ngram_widths must be positive, got {list(ngram_widths)}.")
    join, left, right = encoded(separator).join, [encoded(left_pad)], [encoded(right_pad)]
    rows = []
    for start, end in itertools.pairwise(checked_splits(data, splits)):
        tokens, row = data[start:end].tolist(), []
        for width in ngram_widths if data.size else ():
            pad = width - 1 if pad_width < 0 else min(pad_width, width - 1)
            padded = left * pad + tokens + right * pad
            row += [join(padded[i : i + width]) for i in range(len(padded) - width + 1)]
        if preserve_short_sequences and tokens and not row:
            row = [join(left * pad_width + tokens + right * pad_width)]
        rows.append(row)
    return strings(itertools.chain.from_iterable(rows)), row_splits([*map(len, rows)])
