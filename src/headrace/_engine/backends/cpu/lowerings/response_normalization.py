"""Local response normalization of float32 images, and its gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._engine.backends.cpu.lowering import Buffer, Builder, lowers
from headrace._engine.backends.cpu.lowerings._products import are_native
from headrace._engine.backends.cpu.lowerings.elementwise import lower_values
from headrace._engine.compiler.expansions import sqrt
from headrace._engine.compiler.primitives import Value


def _computed(b: Builder, formula: Callable[..., Value], *inputs: Buffer) -> Buffer:
    results = lower_values(b, inputs, lambda values: [formula(*values)])
    assert results is not None  # The inputs all have one shape.
    return results[0]


def _neighbour_sums(b: Builder, x: Buffer, radius: int) -> Buffer:
    result = b.allocate(x.shape, x.dtype)
    b.emit("sum_neighbours", [x.size // x.shape[3], x.shape[3], radius], [x], [result])
    return result


def _squares(b: Builder, x: Buffer, radius: int) -> Buffer | None:
    """The sums of the neighbours' squares, if the kernel takes these images."""
    if len(x.shape) != 4 or radius < 0 or not are_native(x):
        return None
    return _neighbour_sums(b, _computed(b, lambda x: x * x, x), radius)


def _divided(x: Value, norm: Value, beta: float) -> Value:
    """`x / norm ** beta`. The usual exponents need only roots, which are much quicker."""
    if beta in (0.5, 0.75):
        root = sqrt(norm)
        return x / (root if beta == 0.5 else root * sqrt(root))
    return x * norm**-beta


@lowers("LRN")
def _normalize(
    b: Builder, x: Buffer, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Buffer | None:
    squares = _squares(b, x, depth_radius)
    return squares and _computed(b, lambda x, s: _divided(x, bias + alpha * s, beta), x, squares)


@lowers("LRNGrad")
def _gradient(b: Builder, upstream: Buffer, x: Buffer, y: Buffer, **attrs: Any) -> Buffer | None:
    radius, bias, alpha, beta = (attrs[name] for name in ("depth_radius", "bias", "alpha", "beta"))
    if not upstream.shape == x.shape == y.shape or not (squares := _squares(b, x, radius)):
        return None

    def total(upstream: Value, x: Value, squares: Value, shared: Value) -> Value:
        return _divided(upstream, bias + alpha * squares, beta) - 2 * alpha * beta * x * shared

    shares = _computed(b, lambda up, y, s: up * y / (bias + alpha * s), upstream, y, squares)
    return _computed(b, total, upstream, x, squares, _neighbour_sums(b, shares, radius))
