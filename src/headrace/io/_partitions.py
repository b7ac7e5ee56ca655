"""Cuts the values of a RaggedFeature into the rows that its other features describe."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace.io._features import RaggedFeature
from headrace.strings._ragged import is_ragged


def _row_lengths(partition: Any, cuts: Any, sizes: Any) -> Any:
    """The lengths of the rows of each example, from its `cuts` and its count of values."""
    if isinstance(partition, RaggedFeature.RowLengths):
        return cuts
    values, examples = cuts.values, cuts.value_rowids()
    if isinstance(partition, RaggedFeature.ValueRowIds):
        counts = tf.maximum(tf.math.unsorted_segment_max(values + 1, examples, cuts.nrows()), 0)
        rows = values + tf.gather(tf.cumsum(counts, exclusive=True), examples)
        lengths = tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, tf.reduce_sum(counts))
        return tf.RaggedTensor.from_row_lengths(lengths, counts, validate=False)
    places = tf.range(tf.size(values, values.dtype))
    is_last = tf.equal(places + 1, tf.gather(cuts.row_limits(), examples))
    if isinstance(partition, RaggedFeature.RowLimits):
        is_first = tf.equal(places, tf.gather(cuts.row_starts(), examples))
        return cuts.with_values(tf.where(is_first, values, values - tf.roll(values, 1, 0)))
    lengths = tf.where(is_last, tf.gather(sizes, examples), tf.roll(values, -1, 0)) - values
    if isinstance(partition, RaggedFeature.RowStarts):
        return cuts.with_values(lengths)
    counts = tf.maximum(cuts.row_lengths() - 1, 0)
    return tf.RaggedTensor.from_row_lengths(lengths[~is_last], counts, validate=False)


def _cut(x: Any, partition: Any, cuts: Any, feature: RaggedFeature) -> Any:
    """Add an axis after the first of a batch."""
    rows, validate = tf.RaggedTensor, feature.validate
    if cuts is None:
        length = tf.cast(partition.length, feature.row_splits_dtype)
        if is_ragged(x.values):
            values: Any = rows.from_uniform_row_length(x.values, length, validate=validate)
        else:
            shape = tf.concat([[-1, partition.length], tf.shape(x.values)[1:]], 0)
            values = tf.reshape(x.values, shape)
        return rows.from_row_splits(values, x.row_splits // length, validate=validate)
    cuts = cuts.with_values(tf.cast(cuts.values, feature.row_splits_dtype))
    lengths = _row_lengths(partition, cuts, x.row_lengths())
    if validate:
        sums = tf.math.unsorted_segment_sum(lengths.values, lengths.value_rowids(), x.nrows())
        message = f"feature {partition.key!r} does not fit the values that it should cut"
        with tf.control_dependencies([tf.debugging.assert_equal(sums, x.row_lengths(), message)]):
            x = x.with_flat_values(tf.identity(x.flat_values))
    return lengths.with_values(rows.from_row_lengths(x.values, lengths.values, validate=validate))


def partitioned(values: Any, feature: RaggedFeature, found: dict[str, Any]) -> Any:
    """Apply a feature's partitions within each example, or each step of a feature list."""
    if not feature.partitions:
        return values
    cuts = [found[each.key] if hasattr(each, "key") else None for each in feature.partitions]

    def as_batch(x: Any) -> Any:
        if x is None or is_ragged(x):
            return x.values if x is not None and is_ragged(x.values) else x
        count = tf.shape(x, feature.row_splits_dtype)
        return tf.RaggedTensor.from_row_lengths(x, count, validate=False)

    batch = as_batch(values)
    for partition, each in reversed([*zip(feature.partitions, cuts, strict=True)]):
        batch = _cut(batch, partition, as_batch(each), feature)
    if not is_ragged(values):
        return batch.values
    return values.with_values(batch) if is_ragged(values.values) else batch
