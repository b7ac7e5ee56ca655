"""The ops that parse Example and SequenceExample messages."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import REQUIRED, Attr
from headrace._engine.core.registry import define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.formats import protos
from headrace._engine.formats.message_ops.features import KINDS, Batch, Column
from headrace._engine.ops._rules import Batched
from headrace._engine.ops._sparse_rules import parts_shapes
from headrace._engine.ops._strings import BYTE_ORDER_MARK, elementwise, encoded, mapped, shown


def _types(default: Any = REQUIRED, allowed: Any = KINDS) -> Attr:
    return Attr("list(type)", default, frozenset(allowed))


def _sparse(prefix: str, count: str) -> str:
    parts = (
        f"indices: {count} * int64",
        f"values: *{prefix}sparse_types",
        f"shapes: {count} * int64",
    )
    return ", ".join(f"{prefix}sparse_{part}" for part in parts)


def _unzipped(rows: Sequence[Any], width: int) -> list[list[Any]]:
    return [[row[i] for row in rows] for i in range(width)]


def _keys(given: Any) -> list[bytes]:
    """Keys from a vector, or from a list of scalars or of attribute values."""
    if isinstance(given, np.ndarray):
        return given.ravel().tolist()
    return [encoded(key) if isinstance(key, str) else key.item() for key in given]


def _grouped(read: Any, keys: Sequence[Any], types: Sequence[Any]) -> list[list[Column]]:
    """The sparse, dense and ragged columns, read in one pass."""
    listed = list(map(_keys, keys))
    if list(map(len, listed)) != list(map(len, types)):
        raise ValueError("each kind of feature needs as many keys as types.")
    columns = iter(read([k for group in listed for k in group], [t for g in types for t in g]))
    return [[next(columns) for _ in group] for group in listed]


def _parse(batch: Batch, keys: Any, types: Any, shapes: Any, defaults: Any) -> list[list[Any]]:
    """The six outputs of ParseExampleV2. `keys` and `types` are sparse, dense and ragged."""
    sparse, dense, ragged = _grouped(batch.columns, keys, types)
    return [
        *_unzipped([batch.sparse(column) for column in sparse], 3),
        [batch.dense(*each) for each in zip(dense, shapes, defaults, strict=True)],
        [column.values for column in ragged],
        [batch.splits(column.counts) for column in ragged],
    ]


def _parse_lists(batch: Batch, keys: Any, types: Any, shapes: Any, optional: Any) -> list[Any]:
    sparse, dense, ragged = _grouped(batch.list_columns, keys, types)
    padded = [batch.dense_list(*each) for each in zip(dense, shapes, optional, strict=True)]
    return [
        *_unzipped([batch.sparse(column) for column in sparse], 3),
        *_unzipped(padded, 2),
        [column.values for column in ragged],
        [batch.splits(column.steps) for column in ragged],
        [batch.splits(column.counts) for column in ragged],
    ]


def _shapes(serialized: Tensor, sparse: int, dense: Any, ragged: int, steps: int = 0) -> list[Any]:
    """The shapes of what `_parse` gives, or with one axis of `steps`, of `_parse_lists`."""
    outer = serialized.shape.with_rank_at_most(1)
    rank = None if outer.rank is None else outer.rank + 1 + steps
    count = outer.num_elements()
    return [
        *[[shape] * sparse for shape in parts_shapes(rank)],
        [outer + [None] * steps + shape for shape in dense],
        *[[outer] * len(dense)] * steps,
        [[None]] * ragged,
        [[None if count is None else count + 1]] * ragged,
        *[[[None]] * ragged] * steps,
    ]


def _plain_shapes(
    serialized: Tensor, *inputs: Any, sparse_types: Any, dense_shapes: Sequence[TensorShape]
) -> list[Any]:
    return _shapes(serialized, len(sparse_types), dense_shapes, 0)[:4]


_COMMON: Any = {"sparse_types": _types(), "Tdense": _types(), "dense_shapes": Attr("list(shape)")}
parse = define_op(
    "ParseExampleV2",
    "serialized: string, names: string, sparse_keys: string, dense_keys: string, "
    f"ragged_keys: string, dense_defaults: *Tdense -> {_sparse('', 'num_sparse')}, "
    "dense_values: *Tdense, ragged_values: *ragged_value_types, "
    "ragged_row_splits: *ragged_split_types",
    ragged_value_types=_types(),
    ragged_split_types=_types(allowed=dtypes.INDICES),
    **_COMMON,
).no_gradient()


@parse.shape
def _parse_shape(
    serialized: Tensor, *inputs: Any, num_sparse: int, dense_shapes: Any, ragged_value_types: Any
) -> Any:
    return _shapes(serialized, num_sparse, dense_shapes, len(ragged_value_types))


@parse.kernel
def _parse_kernel(
    serialized: np.ndarray, names: np.ndarray, sparse: Any, dense: Any, ragged: Any, defaults: Any,
    *, sparse_types: Any, Tdense: Any, ragged_value_types: Any, dense_shapes: Any,
) -> Any:  # fmt: skip
    keys, types = (sparse, dense, ragged), (sparse_types, Tdense, ragged_value_types)
    return _parse(Batch(serialized, names), keys, types, dense_shapes, defaults)


@parse.batching
def _parse_batching(serialized: Batched, *inputs: Any, **attrs: Any) -> Any:
    is_fixed = all(shape.is_fully_defined() for shape in attrs["dense_shapes"])
    if serialized.row_rank or attrs["num_sparse"] or attrs["ragged_value_types"] or not is_fixed:
        raise NotImplementedError("the shapes of the results may differ between rows")
    if inputs[0].row_shape.num_elements() != 0:
        raise NotImplementedError("the examples have names")
    others, defaults = [each.shared for each in inputs[:-1]], [each.shared for each in inputs[-1]]
    return parse(serialized.stacked, *others, defaults, **attrs)


old_parse = define_op(
    "ParseExample",
    "serialized: string, names: string, sparse_keys: Nsparse * string, "
    f"dense_keys: Ndense * string, dense_defaults: *Tdense -> {_sparse('', 'Nsparse')}, "
    "dense_values: *Tdense",
    **_COMMON,
).no_gradient()
old_parse.shape(_plain_shapes)


@old_parse.kernel
def _old_parse_kernel(
    serialized: np.ndarray, names: np.ndarray, sparse: Any, dense: Any, defaults: Any,
    *, sparse_types: Any, Tdense: Any, dense_shapes: Any,
) -> Any:  # fmt: skip
    if serialized.ndim != 1:
        raise ValueError(f"serialized must be a vector, got shape {serialized.shape}.")
    keys, types = (sparse, dense, ()), (sparse_types, Tdense, ())
    return _parse(Batch(serialized, names), keys, types, dense_shapes, defaults)[:4]


parse_single = define_op(
    "ParseSingleExample",
    f"serialized: string, dense_defaults: *Tdense -> {_sparse('', 'num_sparse')}, "
    "dense_values: *Tdense",
    sparse_keys=Attr("list(string)"),
    dense_keys=Attr("list(string)"),
    **_COMMON,
).no_gradient()
parse_single.shape(_plain_shapes)


@parse_single.kernel
def _parse_single_kernel(serialized: np.ndarray, defaults: Any, **attrs: Any) -> Any:
    keys = attrs["sparse_keys"], attrs["dense_keys"], ()
    types = attrs["sparse_types"], attrs["Tdense"], ()
    return _parse(Batch(serialized.reshape(())), keys, types, attrs["dense_shapes"], defaults)[:4]


_SEQUENCE: dict[str, Any] = {
    "Ncontext_sparse": 0,
    "Nfeature_list_sparse": 0,
    "Nfeature_list_dense": 0,
    "Tcontext_dense": _types(()),
    "context_sparse_types": _types(()),
    "feature_list_sparse_types": _types(()),
    "feature_list_dense_types": _types(()),
    "context_dense_shapes": Attr("list(shape)", ()),
    "feature_list_dense_shapes": Attr("list(shape)", ()),
}
_CONTEXT = f"{_sparse('context_', 'Ncontext_sparse')}, context_dense_values: *Tcontext_dense"
_LISTS = (
    f"{_sparse('feature_list_', 'Nfeature_list_sparse')}, "
    "feature_list_dense_values: *feature_list_dense_types"
)
_LENGTHS = "feature_list_dense_lengths: Nfeature_list_dense * int64"
_PARTS = "context", "feature_list"


def _sequence_shapes(serialized: Tensor, attrs: Any) -> list[Any]:
    return [
        _shapes(
            serialized,
            attrs[f"N{part}_sparse"],
            attrs[f"{part}_dense_shapes"],
            len(attrs.get(f"{part}_ragged_value_types", ())),
            steps,
        )
        for steps, part in enumerate(_PARTS)
    ]


def _parse_sequences(batch: Batch, keys: Any, optional: Any, defaults: Any, attrs: Any) -> Any:
    """The outputs for the context and for the lists, from six groups of keys."""
    dense = attrs["Tcontext_dense"], attrs["feature_list_dense_types"]
    context, lists = (
        (attrs[f"{part}_sparse_types"], types, attrs.get(f"{part}_ragged_value_types", ()))
        for part, types in zip(_PARTS, dense, strict=True)
    )
    return (
        _parse(batch, keys[:3], context, attrs["context_dense_shapes"], defaults),
        _parse_lists(batch, keys[3:], lists, attrs["feature_list_dense_shapes"], optional),
    )


parse_sequence = define_op(
    "ParseSequenceExampleV2",
    "serialized: string, debug_name: string, "
    + "".join(
        f"{p}_{kind}_keys: string, " for p in _PARTS for kind in ("sparse", "dense", "ragged")
    )
    + "feature_list_dense_missing_assumed_empty: bool, context_dense_defaults: *Tcontext_dense -> "
    f"{_CONTEXT}, context_ragged_values: *context_ragged_value_types, "
    f"context_ragged_row_splits: *context_ragged_split_types, {_LISTS}, {_LENGTHS}, "
    "feature_list_ragged_values: *feature_list_ragged_value_types, "
    "feature_list_ragged_outer_splits: *feature_list_ragged_split_types, "
    "feature_list_ragged_inner_splits: *feature_list_ragged_split_types",
    context_ragged_value_types=_types(()),
    context_ragged_split_types=_types((), dtypes.INDICES),
    feature_list_ragged_value_types=_types(()),
    feature_list_ragged_split_types=_types((), dtypes.INDICES),
    **_SEQUENCE,
).no_gradient()


@parse_sequence.shape
def _parse_sequence_shape(serialized: Tensor, *inputs: Any, **attrs: Any) -> Any:
    context, lists = _sequence_shapes(serialized, attrs)
    return context + lists


@parse_sequence.kernel
def _parse_sequence_kernel(serialized: np.ndarray, names: Any, *inputs: Any, **attrs: Any) -> Any:
    *keys, optional, defaults = inputs
    context, lists = _parse_sequences(Batch(serialized, names), keys, optional, defaults, attrs)
    return context + lists


parse_single_sequence = define_op(
    "ParseSingleSequenceExample",
    "serialized: string, feature_list_dense_missing_assumed_empty: string, "
    + "".join(f"{p}_{k}_keys: N{p}_{k} * string, " for p in _PARTS for k in ("sparse", "dense"))
    + f"context_dense_defaults: *Tcontext_dense, debug_name: string -> {_CONTEXT}, {_LISTS}",
    Ncontext_dense=0,
    **_SEQUENCE,
).no_gradient()


@parse_single_sequence.shape
def _parse_single_sequence_shape(serialized: Tensor, *inputs: Any, **attrs: Any) -> Any:
    context, lists = _sequence_shapes(serialized, attrs)
    return context[:4] + lists[:4]


@parse_single_sequence.kernel
def _parse_single_sequence_kernel(serialized: np.ndarray, *inputs: Any, **attrs: Any) -> Any:
    may_lack, sparse, dense, list_sparse, list_dense, defaults, name = inputs
    batch = Batch(serialized.reshape(()), name if name.item() else None)
    keys = sparse, dense, (), list_sparse, list_dense, ()
    optional = [key in _keys(may_lack) for key in _keys(list_dense)]
    context, lists = _parse_sequences(batch, keys, optional, defaults, attrs)
    return context[:4] + lists[:4]


from_json = elementwise("DecodeJSONExample", "json_examples: string -> binary_examples: string")


@from_json.kernel
def _from_json_kernel(x: np.ndarray) -> np.ndarray:
    from google.protobuf import json_format

    def convert(text: bytes) -> bytes:
        try:
            example = json_format.Parse(text.removeprefix(BYTE_ORDER_MARK), protos.Example())
        except json_format.ParseError as error:
            raise ValueError(f"{shown(text)} is not an Example in JSON: {error}") from None
        return example.SerializeToString(deterministic=True)

    return mapped(convert, x)
