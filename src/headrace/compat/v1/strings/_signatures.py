"""The functions whose arguments TensorFlow 1 ordered or named differently."""

from __future__ import annotations

from typing import Any

from headrace import strings
from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace.strings._ragged import dense_or_ragged, is_ragged
from headrace.strings._tokens import token_rows

__all__ = ["length", "reduce_join", "split", "substr", "to_hash_bucket", "to_number"]


def either(**spellings: Any) -> Any:
    """The value of an argument that has an old and a new name."""
    given = [value for value in spellings.values() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Cannot specify both {' and '.join(spellings)}.")
    return given[0] if given else None


def length(input: Any, name: str | None = None, unit: str = "BYTE") -> Any:
    """The length of each string."""
    return strings.length(input, unit, name)


def substr(input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE") -> Any:
    """Up to `len` units of each string from `pos`."""
    return strings.substr(input, pos, len, unit, name)


def reduce_join(
    inputs: Any, axis: Any = None, keep_dims: bool | None = None, separator: str = "",
    name: str | None = None, reduction_indices: Any = None, keepdims: bool | None = None,
) -> Any:  # fmt: skip
    """Join the strings along some axes, or along all."""
    axis = either(axis=axis, reduction_indices=reduction_indices)
    keepdims = bool(either(keepdims=keepdims, keep_dims=keep_dims))
    return strings.reduce_join(inputs, axis, keepdims, separator, name)


def to_hash_bucket(
    string_tensor: Any = None, num_buckets: Any = None, name: str | None = None, input: Any = None
) -> Any:
    """A bucket for each string."""
    return strings.to_hash_bucket(
        either(input=input, string_tensor=string_tensor), num_buckets, name
    )


def to_number(
    string_tensor: Any = None, out_type: Any = dtypes.float32, name: str | None = None,
    input: Any = None,
) -> Any:  # fmt: skip
    """The number that each string spells."""
    return strings.to_number(either(input=input, string_tensor=string_tensor), out_type, name)


def _wants_sparse(result_type: str) -> bool:
    if result_type not in ("SparseTensor", "RaggedTensor"):
        raise ValueError(f"result_type must be 'RaggedTensor' or 'SparseTensor': {result_type!r}.")
    return result_type == "SparseTensor"


def split(
    input: Any = None, sep: Any = None, maxsplit: int = -1, result_type: str = "SparseTensor",
    source: Any = None, name: str | None = None,
) -> Any:  # fmt: skip
    """Cut each string at `sep`, or at runs of white space."""
    with op_scope(name, "StringSplit"):
        x = dense_or_ragged(either(input=input, source=source), dtypes.string)
        x = raw.ExpandDims(x, 0) if x.shape.rank == 0 else x
        if not _wants_sparse(result_type):
            return strings.split(x, sep, maxsplit)
        if is_ragged(x) or (x.shape.rank or 1) > 1:
            return strings.split(x, sep, maxsplit).to_sparse()
        return SparseTensor(*raw.StringSplitV2(x, "" if sep is None else sep, maxsplit=maxsplit))


def string_split(
    source: Any, sep: Any = None, skip_empty: bool = True, delimiter: Any = None,
    result_type: str = "SparseTensor", name: str | None = None,
) -> Any:  # fmt: skip
    """Cut a vector of strings at any byte of `sep`, a space by default. "" gives the bytes."""
    sep = either(sep=sep, delimiter=delimiter)
    with op_scope(name, "StringSplit"):
        parts = raw.StringSplit(source, " " if sep is None else sep, skip_empty=skip_empty)
        return (SparseTensor if _wants_sparse(result_type) else token_rows)(*parts)
