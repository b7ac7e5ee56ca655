"""Hashing strings, rows and crossed features."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops import _hashes
from headrace._engine.ops._sparse_rules import parts_shapes, sparse_input
from headrace._engine.ops._strings import check_scalar, elementwise, mapped, scalar, shown
from headrace._engine.ops.sparse_cross import COLUMNS, TYPES, cross, crossed


def _buckets(function: Callable[[bytes], int], x: np.ndarray, count: int) -> np.ndarray:
    if count < 1:
        raise ValueError(f"num_buckets must be at least 1, got {count}.")
    return np.asarray(mapped(function, x, np.uint64) % np.uint64(count)).astype(np.int64)


elementwise("StringToHashBucket", "string_tensor: string -> output: int64", num_buckets=int).kernel(
    lambda x, *, num_buckets: _buckets(_hashes.murmur, x, num_buckets)
)
elementwise("StringToHashBucketFast", "input: string -> output: int64", num_buckets=int).kernel(
    lambda x, *, num_buckets: _buckets(_hashes.farmhash(), x, num_buckets)
)
strong = elementwise(
    "StringToHashBucketStrong",
    "input: string -> output: int64",
    num_buckets=int,
    key=Attr("list(int)"),
)


@strong.kernel
def _strong_kernel(x: np.ndarray, *, num_buckets: int, key: tuple[int, ...]) -> np.ndarray:
    return _buckets(functools.cache(functools.partial(_hashes.siphash, key)), x, num_buckets)


fingerprint = define_op(
    "Fingerprint", "data: T, method: string -> fingerprint: uint8"
).no_gradient()


@fingerprint.shape
def _fingerprint_shape(data: Tensor, method: Tensor) -> Any:
    check_scalar(method, "method")
    return data.shape.with_rank_at_least(1)[:1] + [8]  # noqa: RUF005  (not a list)


@fingerprint.kernel
def _fingerprint_kernel(data: np.ndarray, method: np.ndarray) -> np.ndarray:
    if scalar(method, "method") != b"farmhash64":
        raise ValueError(f"the only method is 'farmhash64', got {shown(method.item())}.")
    rows, function = data.reshape(len(data), math.prod(data.shape[1:])), _hashes.farmhash()
    if rows.dtype == object:
        rows = mapped(function, rows, "<u8")
        if rows.shape[1] == 1:
            return rows.view(np.uint8)
    return np.array([function(row.tobytes()) for row in rows], "<u8")[:, None].view(np.uint8)


def cross_hash(items: Any, num_buckets: int, seed: int | None, function: Any) -> int:
    """The bucket of a combination of features. Integers stand for themselves."""
    values = [function(item) if isinstance(item, bytes) else item % 2**64 for item in items]
    combined = functools.reduce(_hashes.chained, values if seed is None else [seed, *values])
    return combined % (num_buckets if num_buckets > 0 else 2**63 - 1)


_EITHER = frozenset({dtypes.int64, dtypes.string})
old_cross = define_op(
    "SparseCross",
    f"{COLUMNS} -> {sparse_input('output_', 'out_type')}",
    hashed_output=bool,
    num_buckets=int,
    hash_key=int,
    sparse_types=TYPES,
    dense_types=TYPES,
    out_type=_EITHER,
    internal_type=_EITHER,
).no_gradient()
old_cross.shape(lambda *inputs: parts_shapes(2))


@old_cross.kernel
def _old_cross_kernel(*columns: Any, out_type: Any, num_buckets: int, hash_key: int) -> Any:
    if out_type is dtypes.string:
        assert cross.kernel_rule is not None
        return cross.kernel_rule.function(*columns, np.array(b"_X_", object))
    combine = functools.partial(
        cross_hash, num_buckets=num_buckets, seed=hash_key, function=_hashes.farmhash()
    )
    return crossed(*columns, combine)  # type: ignore[call-arg]


salted_cross = define_op(
    "SparseCrossHashed",
    f"{COLUMNS}, num_buckets: int64, strong_hash: bool, salt: int64 "
    f"-> {sparse_input('output_', 'int64')}",
    sparse_types=TYPES,
    dense_types=TYPES,
).no_gradient()
salted_cross.shape(lambda *inputs: parts_shapes(2))


@salted_cross.kernel
def _salted_cross_kernel(
    indices: Any, values: Any, shapes: Any, dense: Any, count: Any, is_strong: Any, salt: Any
) -> Any:
    function = _hashes.farmhash()
    if scalar(is_strong, "strong_hash"):
        function = functools.partial(_hashes.siphash, tuple(salt.ravel().tolist()))
    buckets = scalar(count, "num_buckets")

    combine = functools.partial(cross_hash, num_buckets=buckets, seed=None, function=function)
    return crossed(indices, values, shapes, dense, combine)
