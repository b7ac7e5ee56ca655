"""The loss of connectionist temporal classification. Logits are [time, batch, classes]."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.effects import current_effects
from headrace._engine.backends.xla.lowering import Value, is_known, lowers

_NEVER = -1e30  # A log probability. An infinite one would make NaNs of the derivatives.


def _padded_labels(rows: Value, values: Value, shape: Sequence[int], collapse: bool) -> Any:
    """A sparse tensor's labels as a matrix padded with blanks, and how many each row has."""
    steps, batch, blank = shape[0], shape[1], shape[2] - 1
    longest = np.bincount(rows).max(initial=0) if is_known(rows) else len(rows)
    rows, values = lax.sort((rows, values), is_stable=True, num_keys=1)
    firsts, kept = jnp.searchsorted(rows, rows), values < blank
    if collapse:
        kept &= (firsts == np.arange(len(rows))) | (values != jnp.roll(values, 1))
    before = jnp.cumsum(kept) - kept
    width = min(longest, steps)  # A row with more has no alignment.
    columns = jnp.where(kept, before - before[firsts], width)
    labels = (
        jnp.full((batch, width + 1), blank, np.int32).at[rows, columns].set(values, mode="drop")
    )
    return labels[:, :width], jnp.zeros(batch, np.int32).at[rows].add(kept.astype(np.int32))


def _log_likelihoods(logs: Value, labels: Value, counts: Value, live: Value, merge: bool) -> Value:
    """The forward recursion, over states that alternate between the blank and the labels."""
    blank = logs.shape[2] - 1
    states = jnp.full((len(labels), 2 * labels.shape[1] + 1), blank).at[:, 1::2].set(labels)

    def earlier(x: Value, by: int, fill: Any) -> Value:
        return jnp.pad(x, [(0, 0), (by, 0)], constant_values=fill)[:, :-by]

    stays = (states == blank) | merge
    skips = (states != blank) & ~(merge & (states == earlier(states, 2, -1)))

    def step(reached: Value, now: tuple[Value, Value]) -> tuple[Value, None]:
        stayed = jnp.where(stays, reached, _NEVER)
        skipped = jnp.where(skips, earlier(reached, 2, _NEVER), _NEVER)
        total = jnp.logaddexp(jnp.logaddexp(stayed, earlier(reached, 1, _NEVER)), skipped)
        total = jnp.maximum(total + jnp.take_along_axis(now[0], states, 1), _NEVER)
        return jnp.where(now[1], total, reached), None

    start = jnp.full(states.shape, _NEVER, logs.dtype).at[:, 0].set(0)
    reached = lax.scan(step, start, (logs, live))[0]
    past = 2 * counts[:, None] - np.arange(states.shape[1])
    return jax.nn.logsumexp(jnp.where((past == 0) | (past == 1), reached, _NEVER), 1)


@lowers("CTCLoss")
def _loss(logits: Value, indices: Value, values: Value, lengths: Value, **attrs: Any) -> Any:
    collapse, merge = attrs["preprocess_collapse_repeated"], attrs["ctc_merge_repeated"]
    labels, counts = _padded_labels(indices[:, 0], values, logits.shape, collapse)
    if not attrs["ignore_longer_outputs_than_inputs"]:
        current_effects().fail_if((counts > lengths).any(), "CTC labels outnumber their frames")
    usable = (lengths > 0) & (counts <= lengths)
    live = ((jnp.arange(len(logits))[:, None] < lengths) & usable)[..., None]
    logs = jax.nn.log_softmax(jnp.where(live, logits, 0))
    totals, backward = jax.vjp(lambda x: _log_likelihoods(x, labels, counts, live, merge), logs)
    impossible = totals < _NEVER / 2
    (shares,) = backward((~impossible).astype(totals.dtype))
    losses = jnp.where(usable, jnp.where(impossible, np.inf, -totals), 0)
    return losses, jnp.where(live, jnp.exp(logs) - shares, 0)
