"""Samplers: each takes a stream, a shape and a dtype, and then the distribution's parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.ops._numeric import widened
from headrace._engine.ops._philox import (
    BLOCKS_PER_OUTPUT,
    Lanes,
    Stream,
    to_normal,
    to_uniform,
    words_per_value,
)

Shape = Sequence[int]
_BLOCKS_PER_INVERSION = 42
_log_gamma = np.vectorize(math.lgamma, [np.float64])


def uniform(stream: Stream, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Numbers in [0, 1)."""
    return to_uniform(stream.words(math.prod(shape) * words_per_value(dtype)), dtype).reshape(shape)


def normal(stream: Stream, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Standard normal numbers."""
    count = math.prod(shape)
    words = stream.words((count + count % 2) * words_per_value(dtype))
    return to_normal(words, dtype)[:count].reshape(shape)


def truncated_normal(stream: Stream, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Standard normal numbers between -2 and 2. Those that one block can hold share a lane."""
    count, width = math.prod(shape), 4 // words_per_value(dtype)
    pending = np.arange(-(-count // width))
    lanes = Lanes(stream, pending * (width * BLOCKS_PER_OUTPUT // 4))
    result = np.empty((len(pending), width), np.promote_types(dtype, np.float32))
    filled = np.zeros(len(pending), np.intp)
    while len(pending):
        for values in to_normal(lanes.next_blocks(pending), dtype).T:
            kept = (np.abs(values) < 2) & (filled[pending] < width)
            rows = pending[kept]
            result[rows, filled[rows]] = values[kept]
            filled[rows] += 1
        pending = pending[filled[pending] < width]
    return result.ravel()[:count].reshape(shape)


def full_int(stream: Stream, shape: Shape, dtype: np.dtype) -> np.ndarray:
    """Integers from the whole range of their type."""
    return stream.words(math.prod(shape) * words_per_value(dtype)).view(dtype).reshape(shape)


def uniform_int(
    stream: Stream, shape: Shape, dtype: np.dtype, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Integers in [low, high)."""
    if low.ndim or high.ndim:
        raise ValueError(
            f"minval and maxval must be scalars, got shapes {low.shape}, {high.shape}."
        )
    if low >= high and 0 not in shape:
        raise ValueError(f"Need minval < maxval, got {low} >= {high}.")
    bits = full_int(stream, shape, np.dtype(f"u{dtype.itemsize}"))
    return (bits % max(int(high) - int(low), 1)).astype(dtype) + low


def shuffled(stream: Stream, values: Any) -> Any:
    """The rows in a random order, by the Fisher-Yates shuffle."""
    count = len(values) if np.ndim(values) else 0
    if count < 2:
        return values
    order, steps = list(range(count)), np.arange(count - 1)
    for here, there in enumerate((steps + stream.words(count - 1) % (count - steps)).tolist()):
        order[here], order[there] = order[there], order[here]
    return values[order]


def categorical(stream: Stream, logits: np.ndarray, count: np.ndarray) -> np.ndarray:
    """For each row of logits, `count` class numbers. Logits that are not finite are never drawn."""
    if logits.ndim != 2 or count.ndim or count < 0:
        raise ValueError(f"expected a matrix and a count from 0, got {logits.shape} and {count}.")
    if not logits.shape[1]:
        raise ValueError("the logits must have at least one class.")
    totals = logits.astype(np.float64)  # The steps work in place: fresh memory costs more.
    totals[~np.isfinite(totals)] = -np.inf
    totals -= totals.max(1, keepdims=True, initial=np.finfo(np.float64).min)
    np.exp(totals, out=totals).cumsum(1, out=totals)
    marks = uniform(stream, (len(logits), int(count)), totals.dtype) * totals[:, -1:]
    if count <= 4:
        return (totals[:, None] <= marks[..., None]).sum(-1)
    found = [row.searchsorted(mark, "right") for row, mark in zip(totals, marks, strict=True)]
    return np.reshape(found, marks.shape)


def _check_trailing(shape: Shape, parameter: np.ndarray) -> None:
    if tuple(shape[max(len(shape) - parameter.ndim, 0) :]) != parameter.shape:
        raise ValueError(
            f"the shape {list(shape)} must end with the parameters' {parameter.shape}."
        )


def _per_lane(shape: Shape, parameter: np.ndarray) -> np.ndarray:
    """The parameter of each lane. All samples for one parameter have neighbouring lanes."""
    _check_trailing(shape, parameter)
    return np.repeat(parameter.ravel(), math.prod(shape) // max(parameter.size, 1))


def _from_lanes(values: np.ndarray, shape: Shape, parameter: np.ndarray) -> np.ndarray:
    return (values.reshape(parameter.size, -1).T if values.size else values).reshape(shape)


def _until_accepted(result: np.ndarray, pending: np.ndarray, attempt: Callable[..., Any]) -> None:
    """Fill some lanes. `attempt(lanes)` proposes a value for each, and says which to keep."""
    while len(pending):
        values, accepted = attempt(pending)
        result[pending[accepted]] = values[accepted]
        pending = pending[~accepted]


def gamma(stream: Stream, shape: Shape, dtype: np.dtype, alpha: np.ndarray) -> np.ndarray:
    """Gamma numbers of scale 1, by Marsaglia and Tsang's method (2000)."""
    a = _per_lane(shape, alpha).astype(np.float64)
    lanes = Lanes(stream, np.arange(a.size) * BLOCKS_PER_OUTPUT)
    next_normal, next_uniform = lanes.source(to_normal), lanes.source(to_uniform)
    result, d = np.full(a.size, np.nan), np.where(a < 1, a + 2 / 3, a - 1 / 3)

    def attempt(which: np.ndarray) -> Any:
        x, u = next_normal(which), np.full(len(which), np.nan)
        v = (1 + x / (3 * np.sqrt(d[which]))) ** 3
        u[v > 0] = next_uniform(which[v > 0])
        bound = 0.5 * x * x + d[which] * (1 - v + np.log(v))
        return d[which] * v, (u < 1 - 0.0331 * x**4) | (np.log(u) < bound)

    _until_accepted(result, np.flatnonzero((d > 0) & (a != 1)), attempt)
    exponential, small = np.flatnonzero(a == 1), np.flatnonzero(a < 1)
    result[exponential] = -np.log1p(-next_uniform(exponential))
    result[small] *= next_uniform(small) ** (1 / a[small])
    return _from_lanes(result, shape, alpha)


def _transformed_proposal(u: np.ndarray, a: Any, b: Any, center: Any) -> tuple[Any, Any]:
    """Hörmann's proposal for a count (1993), and the distance of `u` from the ends of [0, 1]."""
    margin = 0.5 - np.abs(u - 0.5)
    return np.floor((2 * a / margin + b) * (u - 0.5) + center), margin


def poisson(stream: Stream, shape: Shape, dtype: np.dtype, rate: np.ndarray) -> np.ndarray:
    """Poisson counts: by multiplying uniform numbers for rates below 10, else by rejection."""
    rates = _per_lane(shape, rate).astype(np.float64)
    lanes = Lanes(stream, np.arange(rates.size) * BLOCKS_PER_OUTPUT)
    next_uniform = lanes.source(to_uniform)
    result, products = np.where(rates < 10, 0, rates), np.ones_like(rates)
    pending = np.flatnonzero(rates < 10)
    while len(pending):
        products[pending] *= next_uniform(pending)
        pending = pending[products[pending] > np.exp(-rates[pending])]
        result[pending] += 1

    def attempt(which: np.ndarray) -> Any:
        mean, u, v = rates[which], next_uniform(which), next_uniform(which)
        b = 0.931 + 2.53 * np.sqrt(mean)
        a = -0.059 + 0.02483 * b
        k, margin = _transformed_proposal(u, a, b, mean + 0.43)
        possible = (k >= 0) & ((margin >= 0.013) | (v <= margin))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b))
        density = k * np.log(mean) - mean - _log_gamma(np.where(possible, k, 0) + 1.0)
        sure = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        return k, sure | (possible & (height <= density))

    _until_accepted(result, np.flatnonzero((rates >= 10) & np.isfinite(rates)), attempt)
    return _from_lanes(result, shape, rate)


def binomial(
    stream: Stream, shape: Shape, dtype: np.dtype, counts: np.ndarray, probs: np.ndarray
) -> np.ndarray:
    """Binomial counts: by adding geometric waits for means below 10, else by rejection."""
    counts, probs = np.broadcast_arrays(counts, probs)
    trials, given = (_per_lane(shape, x).astype(np.float64) for x in (counts, probs))
    chance = np.minimum(given, 1 - given)  # The rarer outcome is the one that is counted.
    large = (trials * chance).astype(widened(probs).dtype) >= 10
    spacing = np.where(large, BLOCKS_PER_OUTPUT, _BLOCKS_PER_INVERSION)
    next_uniform = Lanes(stream, np.arange(trials.size) * spacing).source(to_uniform)
    result, waited = np.where(np.isfinite(trials * chance), 0, np.nan), np.zeros(trials.size)
    pending = np.flatnonzero(~large & (trials > 0) & (chance > 0))
    while len(pending):
        waited[pending] += np.ceil(np.log(next_uniform(pending)) / np.log1p(-chance[pending]))
        pending = pending[waited[pending] <= trials[pending]]
        result[pending] += 1

    def attempt(which: np.ndarray) -> Any:
        n, p, u, v = trials[which], chance[which], next_uniform(which), next_uniform(which)
        spread = np.sqrt(n * p * (1 - p))
        b = 1.15 + 2.53 * spread
        a = -0.0873 + 0.0248 * b + 0.01 * p
        k, margin = _transformed_proposal(u, a, b, n * p + 0.5)

        def log_density(at: np.ndarray) -> np.ndarray:
            return at * np.log(p / (1 - p)) - _log_gamma(at + 1) - _log_gamma(n - at + 1)

        height = np.log(v * (2.83 + 5.1 / b) * spread / (a / margin**2 + b))
        below = height <= log_density(np.clip(k, 0, n)) - log_density(np.floor((n + 1) * p))
        return k, ((margin >= 0.07) & (v <= 0.92 - 4.2 / b)) | ((k >= 0) & (k <= n) & below)

    _until_accepted(result, np.flatnonzero(large & np.isfinite(trials)), attempt)
    flipped = (given > 0.5) & (trials > 0)
    return _from_lanes(np.where(flipped, trials - result, result), shape, counts)


def bounded_normal(stream: Stream, shape: Shape, dtype: np.dtype, *given: np.ndarray) -> np.ndarray:
    """Normal numbers, given means, deviations, and lower and upper bounds (Robert, 1995)."""
    mean, scale, low, high = (np.broadcast_to(x, shape).astype(np.float64).ravel() for x in given)
    if not ((scale > 0) & (low < high) & np.isfinite(mean) & np.isfinite(scale)).all():
        raise ValueError("each stddev must be positive, and each minval below its maxval.")
    low, high = (low - mean) / scale, (high - mean) / scale
    sign = np.where(high < 0, -1, 1)  # A range that is all negative is mirrored.
    low, high = np.where(high < 0, -high, low), np.where(high < 0, -low, high)
    lanes = Lanes(stream, np.arange(mean.size) * BLOCKS_PER_OUTPUT)
    next_normal, next_uniform = lanes.source(to_normal), lanes.source(to_uniform)

    def attempt(which: np.ndarray) -> Any:
        a, b, u, v = low[which], high[which], next_uniform(which), next_uniform(which)
        nearest = np.maximum(a, 0)
        rate = (nearest + np.sqrt(nearest**2 + 4)) / 2
        flat, tail = a + (b - a) * u, a - np.log1p(-u) / rate
        cases = [(b - a) * rate < 1.5, a >= 0]
        z = np.select(cases, [flat, tail], next_normal(which))
        chance = np.exp(np.select(cases, [nearest**2 - z * z, -((z - rate) ** 2)], 0) / 2)
        return z, (v <= chance) & (z >= a) & (z <= b)

    result = np.empty(mean.size)
    _until_accepted(result, np.arange(mean.size), attempt)
    return (result * sign * scale + mean).reshape(shape)
