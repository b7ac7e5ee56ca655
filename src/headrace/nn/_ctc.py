"""Connectionist temporal classification, for labels that are not aligned with the time steps."""

from __future__ import annotations

import math
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import shape_of

__all__ = [
    "collapse_repeated", "ctc_beam_search_decoder", "ctc_greedy_decoder", "ctc_loss",
    "ctc_unique_labels",
]  # fmt: skip


def _int32(values: Any) -> Tensor:
    return cast(convert_to_tensor(values), dtypes.int32)


def _within(labels: Tensor, lengths: Any) -> Tensor:
    """Which entries of a padded matrix are not padding."""
    return raw.Range(0, shape_of(labels)[1], 1) < raw.ExpandDims(_int32(lengths), 1)


def blank_last_loss(
    indices: Any, values: Any, logits: Any, lengths: Any, time_major: bool, **attrs: Any
) -> Tensor:
    """The loss for sparse labels, where the last class is the blank."""
    given = convert_to_tensor(logits, name="logits")
    logits = cast(given, dtypes.float32) if given.dtype.size == 2 else given
    logits = logits if time_major else raw.Transpose(logits, [1, 0, 2])
    return cast(
        raw.CTCLoss(logits, indices, _int32(values), _int32(lengths), **attrs)[0], given.dtype
    )


def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """-log of the probability of all alignments of each example's labels with its time steps.

    Labels are a SparseTensor, which needs `blank_index`, or a matrix padded beyond `label_length`,
    for which the blank defaults to 0. With too few steps the loss is infinite. `unique` is a
    hint for speed that is not needed.
    """
    sparse = isinstance(labels, SparseTensor)
    if sparse and blank_index is None:
        raise ValueError("blank_index must be given when the labels are a SparseTensor.")
    with op_scope(name, "ctc_loss" if sparse else "ctc_loss_dense"):
        logits = convert_to_tensor(logits, name="logits")
        classes = shape_of(logits)[2]
        blank = _int32(0 if blank_index is None else blank_index) % classes
        values = _int32(labels.values if sparse else labels)
        values -= _int32(values >= blank)
        if sparse:
            indices = labels.indices
        else:  # Blanks pad the rows, so that no size depends on the lengths and XLA can compile it.
            sizes = cast(shape_of(values), dtypes.int64)
            values = raw.Reshape(
                raw.SelectV2(_within(values, label_length), values, classes - 1), [-1]
            )
            places = raw.Range(0, sizes[0] * sizes[1], 1, Tidx=dtypes.int64)
            indices = raw.Pack([places // sizes[1], places % sizes[1]], axis=1)
        parts = [logits[:, :, :blank], logits[:, :, blank + 1 :], logits[:, :, blank : blank + 1]]
        loss = blank_last_loss(
            indices,
            values,
            raw.ConcatV2(parts, 2),
            logit_length,
            logits_time_major,
            ignore_longer_outputs_than_inputs=not sparse,
        )
        if sparse:
            return loss
        return raw.SelectV2(_int32(label_length) > _int32(logit_length), math.inf, loss)


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> tuple[list[SparseTensor], Tensor]:
    """The labels along each step's greatest logit, and minus the sum of those logits."""
    *parts, score = raw.CTCGreedyDecoder(
        inputs, sequence_length, merge_repeated=merge_repeated, blank_index=blank_index
    )
    return [SparseTensor(*parts)], score


def beam_search(
    inputs: Any,
    sequence_length: Any,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:
    """The likeliest label sequences and their log probabilities, optionally without repeats."""
    attrs: dict[str, Any] = {
        "beam_width": beam_width,
        "top_paths": top_paths,
        "merge_repeated": merge_repeated,
    }
    *parts, scores = raw.CTCBeamSearchDecoder(inputs, sequence_length, **attrs)
    return list(map(SparseTensor, *parts)), scores


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """The likeliest label sequences and their log probabilities. The last class is the blank."""
    return beam_search(inputs, sequence_length, beam_width, top_paths, merge_repeated=False)


def _packed(labels: Tensor, kept: Tensor, width: Tensor) -> Tensor:
    """The kept entries of each row, moved to its start and followed by zeros."""
    indices = raw.Where(kept)
    columns = raw.GatherNd(raw.Cumsum(cast(kept, dtypes.int64), 1, exclusive=True), indices)
    shape = cast(raw.Pack([shape_of(labels)[0], width]), dtypes.int64)
    return raw.ScatterNd(
        raw.Pack([indices[:, 0], columns], axis=1), raw.GatherNd(labels, indices), shape
    )


def collapse_repeated(
    labels: Any, seq_length: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Each row of labels with runs of one label merged, and the new lengths."""
    with op_scope(name, "collapse_repeated_labels"):
        labels, lengths = convert_to_tensor(labels), convert_to_tensor(seq_length)
        first = raw.OnesLike(labels[:, :1]) > 0
        kept = raw.ConcatV2([first, raw.NotEqual(labels[:, 1:], labels[:, :-1])], 1)
        kept &= _within(labels, lengths)
        counts = raw.Sum(_int32(kept), 1)
        return _packed(labels, kept, raw.Max(counts, 0)), cast(counts, lengths.dtype)


def ctc_unique_labels(labels: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Each row's distinct labels, padded with zeros, and where each label is among them."""
    with op_scope(name, "ctc_unique_labels"):
        labels = cast(convert_to_tensor(labels), dtypes.int64)
        equal = _int32(raw.Equal(raw.ExpandDims(labels, 2), raw.ExpandDims(labels, 1)))
        first, width = raw.ArgMax(equal, 2, output_type=dtypes.int32), shape_of(labels)[1]
        is_new = raw.Equal(first, raw.Range(0, width, 1))
        numbers = raw.Cumsum(_int32(is_new), 1, exclusive=True)
        return _packed(labels, is_new, width), raw.GatherV2(numbers, first, 1, batch_dims=1)
