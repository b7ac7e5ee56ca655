"""Tokens and n-grams, as ragged tensors."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace.strings._ragged import dense_or_ragged, is_ragged, known_rank, on_vectors

__all__ = ["bytes_split", "ngrams", "split"]


def token_rows(indices: Any, values: Any, shape: Any) -> Any:
    """The outputs of a splitting op as a RaggedTensor."""
    return tf.RaggedTensor.from_value_rowids(values, indices[:, 0], shape[0], validate=False)


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """Cut each string at `sep`, or at runs of white space. The result has one more axis."""

    def rows(x: Any) -> list[Any]:
        return [token_rows(*raw.StringSplitV2(x, "" if sep is None else sep, maxsplit=maxsplit))]

    with op_scope(name, "StringSplit"):
        return on_vectors(rows, dense_or_ragged(input, dtypes.string))[0]


def bytes_split(input: Any, name: str | None = None) -> Any:
    """Cut each string into its bytes."""
    with op_scope(name, "StringsByteSplit"):
        x = dense_or_ragged(input, dtypes.string)
        return on_vectors(lambda x: [token_rows(*raw.StringSplit(x, "", skip_empty=False))], x)[0]


def _ngrams(x: Any, attrs: dict[str, Any]) -> Any:
    if is_ragged(x) and x.shape.rank > 2:
        inner = x.values if is_ragged(x.values) else tf.RaggedTensor.from_tensor(x.values)
        return x.with_values(_ngrams(inner, attrs))
    if is_ragged(x):
        values, splits = raw.StringNGrams(x.values, x.row_splits, **attrs)
        return tf.RaggedTensor.from_row_splits(values, splits, validate=False)
    if known_rank(x) == 0:
        raise ValueError("`data` must have rank 1 or more.")
    shape = tf.shape(x, dtypes.int64)
    rows = tf.reduce_prod(shape[:-1])
    values, _ = raw.StringNGrams(tf.reshape(x, [-1]), tf.range(rows + 1) * shape[-1], **attrs)
    count = tf.size(values, dtypes.int64) // tf.maximum(rows, 1)
    result = tf.reshape(values, tf.concat([shape[:-1], [count]], 0))
    result.set_shape(x.shape[:-1].concatenate([None]))
    return result


def ngrams(
    data: Any, ngram_width: Any, separator: str = " ", pad_values: Any = None,
    padding_width: int | None = None, preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """Join each run of `ngram_width` neighbours along the last axis, for one width or several.

    `pad_values` is the text, or a pair of texts, to put before and after each sequence.
    """
    widths = list(ngram_width) if isinstance(ngram_width, (list, tuple)) else [ngram_width]
    if min(widths, default=1) < 1:
        raise ValueError(f"All ngram_widths must be greater than 0, got {ngram_width}.")
    if padding_width is not None and (padding_width < 1 or pad_values is None):
        raise ValueError("padding_width must be greater than 0, and needs pad_values.")
    is_pair = isinstance(pad_values, (list, tuple))
    left, right = pad_values if is_pair else ["" if pad_values is None else pad_values] * 2
    attrs = {
        "separator": separator,
        "ngram_widths": widths,
        "left_pad": left,
        "right_pad": right,
        "pad_width": 0 if pad_values is None else padding_width or -1,
        "preserve_short_sequences": preserve_short_sequences,
    }
    with op_scope(name, "StringNGrams"):
        return _ngrams(dense_or_ragged(data, dtypes.string), attrs)
