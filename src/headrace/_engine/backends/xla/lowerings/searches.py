"""Top-k, which sorting is built on, and searches in sorted rows."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    is_integer,
    lower_all,
    widened,
)


def _top(x: Value, k: int) -> tuple[Value, Value]:
    keys = widened(x)
    if not is_integer(x):  # XLA would rank 0 above -0, and a NaN by its sign. NaNs come last.
        keys = jnp.where(jnp.isnan(keys), -keys.dtype.type(np.nan), jnp.where(keys == 0, 0, keys))
    places = lax.top_k(keys, k)[1]
    return jnp.take_along_axis(jnp.asarray(x), places, -1, "promise_in_bounds"), places


lowers("TopKV2", static=(1,))(lambda x, k: _top(x, k.item()))
lowers("TopK")(lambda x, *, k: _top(x, k))


@lowers("InTopKV2")
def _in_top_k(predictions: Value, targets: Value, k: Any) -> Value:
    is_own = targets[:, None] == jnp.arange(predictions.shape[1], dtype=targets.dtype)
    own = jnp.where(is_own, predictions, 0).sum(1, keepdims=True)
    usable = is_own.any(1) & jnp.isfinite(predictions).all(1)
    return usable & ((predictions > own).sum(1, np.int32) < k)


lowers("InTopK")(lambda predictions, targets, *, k: _in_top_k(predictions, targets, k))

lower_all(
    {
        "LowerBound": jax.vmap(functools.partial(jnp.searchsorted, side="left")),
        "UpperBound": jax.vmap(functools.partial(jnp.searchsorted, side="right")),
        "UnravelIndex": lambda indices, sizes: jnp.stack(jnp.unravel_index(indices, tuple(sizes))),
    }
)


@lowers("Bucketize")
def _bucketize(x: Value, *, boundaries: Sequence[float]) -> Value:
    if list(boundaries) != sorted(boundaries):
        raise ValueError(f"the boundaries must be sorted, got {list(boundaries)}.")
    edges = np.array(boundaries, x.dtype if x.dtype.kind == "f" else np.float64)
    return jnp.searchsorted(edges, x.astype(edges.dtype), "right")


@lowers("NearestNeighbors", static=(2,))
def _nearest_neighbors(points: Value, centers: Value, k: np.ndarray) -> tuple[Value, Value]:
    squares = jnp.square(points[:, None] - centers).sum(-1)
    negated, places = _top(-squares, min(k.item(), len(centers)))
    return places, -negated
