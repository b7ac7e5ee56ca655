"""Joining, cutting, converting, matching and hashing."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor, is_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.ops._rules import normalize_axis
from headrace.strings._ragged import dense_or_ragged, is_ragged, on_values

__all__ = [
    "as_string", "format", "join", "length", "lower", "reduce_join", "regex_full_match",
    "regex_replace", "strip", "substr", "to_hash_bucket", "to_hash_bucket_fast",
    "to_hash_bucket_strong", "to_number", "unsorted_segment_join", "upper",
]  # fmt: skip


def as_string(
    input: Any, precision: int = -1, scientific: bool = False, shortest: bool = False,
    width: int = -1, fill: str = "", name: str | None = None,
) -> Any:  # fmt: skip
    """Each element as text, written as C's printf would."""
    form = {"precision": precision, "scientific": scientific, "shortest": shortest}
    return on_values(raw.AsString, input, **form, width=width, fill=fill, name=name)


def _ragged_text(x: Any, summarize: int) -> Any:
    """Each row of strings as a bracketed list, with dots for the middle of a long one."""
    if x.shape.rank == 1:
        return x
    x = x if is_ragged(x) else tf.RaggedTensor.from_tensor(x)
    items, ids = _ragged_text(x.values, summarize), x.value_rowids()
    place = tf.range(tf.size(ids, ids.dtype)) - tf.gather(x.row_starts(), ids)
    rest = tf.gather(x.row_lengths(), ids) - place
    is_shown = (place < summarize) | (rest <= summarize) | (summarize < 0)
    kept = is_shown | tf.equal(place, summarize)
    items, ids = tf.where(is_shown, items, "...")[kept], ids[kept]
    return join(["[", unsorted_segment_join(items, ids, x.nrows(), ", "), "]"])


def _formatted_ragged(x: Any, summarize: int) -> Any:
    items = x.flat_values
    if items.dtype is dtypes.string:
        items = join(["'", regex_replace(items, r"(['\\])", r"\\\1"), "'"])
    whole = tf.RaggedTensor.from_row_lengths(x.with_flat_values(as_string(items)), [x.nrows()])
    return _ragged_text(whole, summarize)[0]


def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Any:
    """The template with each placeholder replaced by a tensor, shortened to `summarize` items."""
    inputs = [inputs] if is_tensor(inputs) else list(inputs)
    texts = template.split(placeholder)
    if len(texts) - 1 != len(inputs):
        raise ValueError(
            f"The template has {len(texts) - 1} placeholders for {len(inputs)} inputs."
        )
    if not any(map(is_ragged, inputs)):
        form = {"template": template, "placeholder": placeholder, "summarize": summarize}
        return raw.StringFormat(inputs, **form, name=name)
    with op_scope(name, "RaggedStringFormat"):
        parts = texts[:1]
        for x, text in zip(inputs, texts[1:], strict=True):
            shown = _formatted_ragged if is_ragged(x) else lambda x, n: format("{}", [x], "{}", n)
            parts += [shown(x, summarize), text]
        return join(parts)


def join(inputs: Any, separator: str = "", name: str | None = None) -> Any:
    """Join the strings at the same place in each tensor. A scalar joins all."""
    if isinstance(inputs, (list, tuple)) and any(map(is_ragged, inputs)):
        from headrace.ragged import map_flat_values

        return map_flat_values(join, list(inputs), separator, name)
    return raw.StringJoin(inputs, separator=separator, name=name)


def _join_ragged(x: Any, axis: int, separator: str) -> Any:
    if not is_ragged(x):
        return reduce_join(x, axis, separator=separator)
    if axis > 1:
        return x.with_values(_join_ragged(x.values, axis - 1, separator))
    if axis == 1:
        return unsorted_segment_join(x.values, x.value_rowids(), x.nrows(), separator)
    return unsorted_segment_join(x, tf.zeros([x.nrows()], x.row_splits.dtype), 1, separator)[0]


def reduce_join(
    inputs: Any, axis: Any = None, keepdims: bool = False, separator: str = "",
    name: str | None = None,
) -> Any:  # fmt: skip
    """Join the strings along some axes, or along all."""
    with op_scope(name, "ReduceJoin"):
        x = dense_or_ragged(inputs)
        rank = x.shape.rank
        if axis is None:
            axis = tf.range(tf.rank(x) - 1, -1, -1) if rank is None else [*range(rank)][::-1]
        if not is_ragged(x):
            return raw.ReduceJoin(x, axis, keep_dims=bool(keepdims), separator=separator)
        given = tf.get_static_value(convert_to_tensor(axis))
        if given is None:
            raise ValueError("The axis of a ragged reduction must be known while tracing.")
        for each in sorted((normalize_axis(a, rank) for a in given.flat), reverse=True):
            x = _join_ragged(x, each, separator)
            x = tf.expand_dims(x, each) if keepdims else x
        return x


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: Any, separator: str = "", name: str | None = None
) -> Any:
    """Join the rows that have the same segment id, in their order."""
    if not is_ragged(inputs):
        return raw.UnsortedSegmentJoin(
            inputs, segment_ids, num_segments, separator=separator, name=name
        )
    # Each joined row is as long as the longest of its parts.
    rows, lengths = inputs.value_rowids(), inputs.row_lengths()
    longest = tf.maximum(tf.math.unsorted_segment_max(lengths, segment_ids, num_segments), 0)
    shifts = tf.gather(tf.cumsum(longest, exclusive=True), segment_ids) - inputs.row_starts()
    places = tf.gather(shifts, rows) + tf.range(tf.size(rows, rows.dtype))
    values = unsorted_segment_join(inputs.values, places, tf.reduce_sum(longest), separator, name)
    return tf.RaggedTensor.from_row_lengths(values, longest, validate=False)


def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """The length of each string, in bytes or with `unit="UTF8_CHAR"` in characters."""
    return on_values(raw.StringLength, input, unit=unit, name=name)


def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """Lower case for ASCII letters, or with `encoding="utf-8"` for all."""
    return on_values(raw.StringLower, input, encoding=encoding, name=name)


def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """Upper case for ASCII letters, or with `encoding="utf-8"` for all."""
    return on_values(raw.StringUpper, input, encoding=encoding, name=name)


def strip(input: Any, name: str | None = None) -> Any:
    """Each string without the white space at its ends."""
    return on_values(raw.StringStrip, input, name=name)


def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """Up to `len` units of each string from `pos`, which counts from the end if negative."""
    return on_values(raw.Substr, input, pos, len, unit=unit, name=name)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    """Whether each whole string matches an RE2 pattern."""
    if isinstance(pattern, (str, bytes)):
        return on_values(raw.StaticRegexFullMatch, input, pattern=pattern, name=name)
    return on_values(raw.RegexFullMatch, input, pattern, name=name)


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    r"""Replace all matches of an RE2 pattern, or the first. `\1` in `rewrite` is a group."""
    attrs = {"replace_global": replace_global, "name": name}
    if isinstance(pattern, (str, bytes)) and isinstance(rewrite, (str, bytes)):
        return on_values(raw.StaticRegexReplace, input, pattern=pattern, rewrite=rewrite, **attrs)
    return on_values(raw.RegexReplace, input, pattern, rewrite, **attrs)


def to_number(input: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Any:
    """The number that each string spells."""
    return on_values(raw.StringToNumber, input, out_type=out_type, name=name)


def to_hash_bucket(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """A bucket for each string, by the hash of the oldest models."""
    return on_values(raw.StringToHashBucket, input, num_buckets=num_buckets, name=name)


def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """A bucket for each string, by FarmHash."""
    return on_values(raw.StringToHashBucketFast, input, num_buckets=num_buckets, name=name)


def to_hash_bucket_strong(input: Any, num_buckets: int, key: Any, name: str | None = None) -> Any:
    """A bucket for each string, by SipHash under a `key` of two numbers."""
    op = raw.StringToHashBucketStrong
    return on_values(op, input, num_buckets=num_buckets, key=key, name=name)
