"""Connectionist temporal classification (Graves et al., 2006): its loss and its decoders.

Logits are [time, batch, classes].
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import float32, float64
from headrace._engine.core.errors import FailedPreconditionError
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import check_shape, sizes_of
from headrace._engine.ops._rules import Gradients
from headrace._engine.ops.softmax import log_probabilities

_FLOAT = Attr("type", float32, frozenset({float32, float64}))
_NEVER = -np.inf


def _sequences(logits: np.ndarray, lengths: np.ndarray) -> Iterator[np.ndarray]:
    """The logits of each example, without their padding."""
    steps, batch, classes = logits.shape
    check_shape("sequence_length", lengths.shape, (batch,))
    if not classes or (lengths < 0).any():
        raise ValueError("the logits need a class, and sequence lengths must not be negative.")
    if (lengths > steps).any():
        raise FailedPreconditionError.of(f"sequence_length {lengths.max()} exceeds {steps} steps.")
    return (logits[:length, row] for row, length in enumerate(lengths))


def _merged(labels: Sequence[int]) -> list[int]:
    return [label for label, _ in itertools.groupby(labels)]


def _arrivals(scores: np.ndarray, states: np.ndarray, blank: int, merge: bool) -> np.ndarray:
    """The log probability of reaching each state at each step, before that step's own score."""
    is_blank = states == blank
    stay = np.where(is_blank | merge, 0, _NEVER)
    skip = np.where(is_blank[2:] | (merge & (states[2:] == states[:-2])), _NEVER, 0)
    result = np.full(scores.shape, _NEVER)
    result[0, :2] = 0
    for step in range(1, len(scores)):
        before = result[step - 1] + scores[step - 1]
        now = before + stay
        now[1:] = np.logaddexp(now[1:], before[:-1])
        now[2:] = np.logaddexp(now[2:], before[:-2] + skip)
        result[step] = now
    return result


def _loss_and_gradient(logits: np.ndarray, labels: Sequence[int], merge: bool) -> Any:
    logs, blank = log_probabilities(logits.astype(np.float64)), logits.shape[1] - 1
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    scores, gradient = logs[:, states], np.exp(logs)
    leaving = _arrivals(scores[::-1, ::-1], states[::-1], blank, merge)[::-1, ::-1]
    through = _arrivals(scores, states, blank, merge) + scores + leaving
    total = np.logaddexp.reduce(through[0])
    if total > _NEVER:
        np.subtract.at(gradient.T, states, np.exp(through - total).T)
    return -total, gradient


def _checked_labels(labels: list[int], blank: int) -> list[int]:
    """The labels up to the first blank, after which only blanks may follow."""
    kept = list(itertools.takewhile(lambda label: label < blank, labels))
    if min(labels, default=0) < 0 or min(labels[len(kept) :], default=blank) < blank:
        raise ValueError(f"labels must be in [0, {blank}), as {blank} is the blank. Got {labels}.")
    return kept


def _loss_kernel(
    logits: np.ndarray, indices: np.ndarray, values: np.ndarray, lengths: np.ndarray, **attrs: Any
) -> Any:
    check_shape("labels_indices", indices.shape, (len(values), 2))
    losses, gradient = np.zeros(logits.shape[1]), np.zeros(logits.shape)
    if ((indices[:, 0] < 0) | (indices[:, 0] >= len(losses))).any():
        raise ValueError(f"labels_indices names a row outside the batch of {len(losses)}.")
    for row, sequence in enumerate(_sequences(logits, lengths)):
        labels = values[indices[:, 0] == row].tolist()
        labels = _merged(labels) if attrs["preprocess_collapse_repeated"] else labels
        labels, steps = _checked_labels(labels, logits.shape[2] - 1), len(sequence)
        if len(labels) > steps and not attrs["ignore_longer_outputs_than_inputs"]:
            raise ValueError(
                f"Not enough time for target transition sequence (required: {len(labels)}, "
                f"available: {steps}). Pass ignore_longer_outputs_than_inputs=True to skip it."
            )
        if steps and len(labels) <= steps:
            merge = attrs["ctc_merge_repeated"]
            losses[row], gradient[:steps, row] = _loss_and_gradient(sequence, labels, merge)
    return losses, gradient


loss = define_op(
    "CTCLoss",
    "inputs: T, labels_indices: int64, labels_values: int32, sequence_length: int32 "
    "-> loss: T, gradient: T",
    preprocess_collapse_repeated=False,
    ctc_merge_repeated=True,
    ignore_longer_outputs_than_inputs=False,
    T=_FLOAT,
)
loss.shape(lambda logits, *rest: ([_batch_size(logits)], logits.shape.with_rank(3)))
loss.kernel(_loss_kernel)


def _batch_size(logits: Tensor) -> Any:
    return sizes_of(logits.shape, 3, "the logits, laid out as [time, batch, classes],")[1]


@loss.raw_gradient(none=True)
def _loss_gradient(call: OpCall, upstream: Tensor, of_gradient: Tensor | None) -> Gradients:
    if of_gradient is not None:
        raise LookupError("The CTC loss has no second derivative.")
    return raw.ExpandDims(upstream, -1) * call.outputs[1], None, None, None


def _sparse(rows: Sequence[Sequence[int]]) -> tuple[Any, Any, Any]:
    """The indices, values and shape of a sparse matrix with these rows."""
    indices = [(i, j) for i, row in enumerate(rows) for j in range(len(row))]
    shape = len(rows), max(map(len, rows), default=0)
    return np.reshape(indices, (-1, 2)), [label for row in rows for label in row], shape


greedy = define_op(
    "CTCGreedyDecoder",
    "inputs: T, sequence_length: int32 -> decoded_indices: int64, decoded_values: int64, "
    "decoded_shape: int64, log_probability: T",
    merge_repeated=False,
    blank_index=-1,
    T=_FLOAT,
).no_gradient()
greedy.shape(lambda logits, lengths: ([None, 2], [None], [2], [_batch_size(logits), 1]))


@greedy.kernel
def _greedy_kernel(logits: Any, lengths: Any, *, merge_repeated: bool, blank_index: int) -> Any:
    sequences, classes = list(_sequences(logits, lengths)), logits.shape[2]
    if not -classes <= blank_index < classes:
        raise ValueError(f"blank_index {blank_index} is out of range for {classes} classes.")
    paths = [sequence.argmax(1).tolist() for sequence in sequences]
    paths = list(map(_merged, paths)) if merge_repeated else paths
    rows = [[label for label in path if label != blank_index % classes] for path in paths]
    return *_sparse(rows), np.reshape([-sequence.max(1).sum() for sequence in sequences], (-1, 1))


def _beam_search(logits: np.ndarray, width: int) -> list[tuple[tuple[int, ...], float]]:
    """The likeliest label sequences that the search finds, with their log probabilities."""
    prefixes: list[tuple[int, ...]] = [()]
    # For each prefix, the probability of its paths that end in a blank, and in its last label.
    closed, open_ = np.zeros(1), np.full(1, _NEVER)
    for scores in log_probabilities(logits.astype(np.float64)):
        totals, places = np.logaddexp(closed, open_), {p: i for i, p in enumerate(prefixes)}
        longer, repeated = totals[:, None] + scores[:-1], np.full(len(prefixes), _NEVER)
        ends = [(i, prefix) for i, prefix in enumerate(prefixes) if prefix]
        for i, prefix in ends:
            longer[i, prefix[-1]] = closed[i] + scores[prefix[-1]]
            repeated[i] = open_[i] + scores[prefix[-1]]
        for i, prefix in ends:
            if (parent := places.get(prefix[:-1])) is not None:
                repeated[i] = np.logaddexp(repeated[i], longer[parent, prefix[-1]])
                longer[parent, prefix[-1]] = _NEVER
        closed = np.concatenate([totals + scores[-1], np.full(longer.size, _NEVER)])
        open_ = np.concatenate([repeated, longer.ravel()])
        totals = np.logaddexp(closed, open_)
        kept = np.argsort(-totals, stable=True)[:width]
        kept = kept[(totals[kept] > _NEVER) | (kept < len(prefixes))]
        grown = (divmod(k - len(prefixes), max(longer.shape[1], 1)) for k in kept.tolist())
        prefixes = [
            prefixes[k] if parent < 0 else (*prefixes[parent], label)
            for k, (parent, label) in zip(kept, grown, strict=True)
        ]
        closed, open_ = closed[kept], open_[kept]
    return list(zip(prefixes, np.logaddexp(closed, open_), strict=True))


beam_search = define_op(
    "CTCBeamSearchDecoder",
    "inputs: T, sequence_length: int32 -> decoded_indices: top_paths * int64, "
    "decoded_values: top_paths * int64, decoded_shape: top_paths * int64, log_probability: T",
    beam_width=int,
    merge_repeated=True,
    T=_FLOAT,
).no_gradient()


@beam_search.shape
def _beam_search_shape(logits: Tensor, lengths: Tensor, *, top_paths: int) -> Any:
    parts = [[shape] * top_paths for shape in ([None, 2], [None], [2])]
    return *parts, [_batch_size(logits), top_paths]


@beam_search.kernel
def _beam_search_kernel(
    logits: Any, lengths: Any, *, beam_width: int, top_paths: int, merge_repeated: bool
) -> Any:
    beams = [_beam_search(sequence, beam_width) for sequence in _sequences(logits, lengths)]
    if not 1 <= top_paths <= min(map(len, beams), default=beam_width):
        raise ValueError(f"the search found fewer than the {top_paths} paths that were requested.")
    decoded = [
        _sparse([_merged(beam[rank][0]) if merge_repeated else beam[rank][0] for beam in beams])
        for rank in range(top_paths)
    ]
    scores = [score for beam in beams for _, score in beam[:top_paths]]
    return *map(list, zip(*decoded, strict=True)), np.reshape(scores, (-1, top_paths))
