"""Lookup tables. Each op has two forms: one for resources, and TensorFlow 1's for named tables."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import OPS
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.resources import box, current_store
from headrace._engine.core.shape import SCALAR, UNKNOWN, TensorShape
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops import _vocabularies
from headrace._engine.ops._rules import Batched, scalar_shape
from headrace._engine.ops._strings import encoded, scalar, strings
from headrace._engine.ops._tables import DenseTable, StaticTable, Table
from headrace._engine.ops.files import permitted_path

_TYPES = {"key_dtype": DType, "value_dtype": DType}
_SHARING = {"container": "", "shared_name": "", "use_node_name_sharing": False}
_VALUE_SHAPE: Any = {"value_shape": Attr("shape", ())}


def _contents(*keys: Tensor, value_dtype: DType, value_shape: TensorShape = SCALAR) -> Any:
    """The handle of a table with scalar keys knows the shape of one value."""
    return SCALAR if keys and keys[0].shape.rank != 0 else Contents(value_shape, value_dtype)


def _define_table(name: str, make: Callable[..., Table], inputs: str = "", **attrs: Any) -> None:
    """Define the three ops that give a table: anonymous, shared, and shared by a string."""

    def define(op_type: str, handle: str, given: str, **more: Any) -> OpDef:
        signature = f"{given} -> table_handle: {handle}"
        return define_op(op_type, signature, Effect.READS, **_TYPES, **attrs, **more).no_gradient()

    def shared(keys: Any, origin: Origin | None, attrs: Any, unnamed: Any) -> tuple[Any, Table]:
        container, name, by_node = (attrs.pop(key) for key in _SHARING)
        name = name or (origin.name if by_node and origin else unnamed)
        key = (Table, container, name) if name else origin
        if key is None:
            return None, make(*keys, **attrs)
        table = current_store().get(key, lambda: make(*keys, **attrs))
        table.check_dtypes(attrs["key_dtype"], attrs["value_dtype"])
        return (container, name), table

    def by_handle(*keys: np.ndarray, origin: Origin | None, **attrs: Any) -> np.ndarray:
        return box(shared(keys, origin, attrs, "")[1])

    def by_name(*keys: np.ndarray, origin: Origin | None, **attrs: Any) -> np.ndarray:
        return strings(map(encoded, shared(keys, origin, attrs, f"_{id(origin)}")[0]))

    anonymous = define(f"Anonymous{name}", "resource", inputs)
    anonymous.kernel(lambda *keys, **attrs: box(make(*keys, **attrs)))
    anonymous.shape(_contents)
    new = define(f"{name}V2", "resource", inputs, **_SHARING)
    new.kernel(by_handle)
    new.shape(_contents)
    if not inputs:
        old = define(name, "Ref(string)", inputs, **_SHARING)
        old.kernel(by_name)
        old.shape(lambda: [2])


def _mutable(key_dtype: DType, value_dtype: DType, value_shape: TensorShape = SCALAR) -> Table:
    return Table(key_dtype, value_dtype, tuple(value_shape.as_list()))


def _dense(empty: np.ndarray, deleted: np.ndarray, **attrs: Any) -> Table:
    return DenseTable(
        (attrs["key_dtype"], attrs["value_dtype"]),
        tuple(attrs["value_shape"].as_list()),
        empty,
        deleted,
        attrs["initial_num_buckets"],
        attrs["max_load_factor"],
    )


_define_table("HashTable", StaticTable)
_define_table("MutableHashTable", _mutable)
_define_table("MutableHashTableOfTensors", _mutable, **_VALUE_SHAPE)
_define_table(
    "MutableDenseHashTable",
    _dense,
    "empty_key: key_dtype, deleted_key: key_dtype",
    initial_num_buckets=131072,
    max_load_factor=0.8,
    **_VALUE_SHAPE,
)


def _no_table() -> Table:
    raise errors.NotFoundError.of("the handle does not stand for a lookup table.")


def _table(handle: np.ndarray, *types: DType) -> Any:
    if handle.shape == (2,):
        table = current_store().get((Table, *map(os.fsdecode, handle)), _no_table)
    elif not isinstance(table := handle.item(), Table):
        _no_table()
    if types:
        table.check_dtypes(*types)
    return table


def _table_op(
    name: str, rest: str, effect: Effect, shape: Any = None, **attrs: Any
) -> Callable[[Any], Any]:
    """Define both forms of an op whose first input is a table, given their kernel."""

    def define(kernel: Any) -> Any:
        for op_type, handle in ((f"{name}V2", "resource"), (name, "Ref(string)")):
            op = define_op(op_type, f"table_handle: {handle}{rest}", effect, **attrs).no_gradient()
            op.kernel(kernel)
            if shape is not None:
                op.shape(shape)
        return kernel

    return define


def _find_shape(handle: Tensor, keys: Tensor, default: Tensor) -> TensorShape:
    return UNKNOWN if handle.contents is None else keys.shape + handle.contents.shape


@_table_op(
    "LookupTableFind", ", keys: Tin, default_value: Tout -> values: Tout", Effect.READS, _find_shape
)
def _find_kernel(handle: Any, keys: Any, default: Any, *, Tin: DType, Tout: DType) -> np.ndarray:
    return _table(handle, Tin, Tout).find(keys, default)


@OPS["LookupTableFindV2"].batching
def _find_batching(handle: Batched, keys: Batched, default: Batched) -> Tensor:
    if default.row_rank:
        raise NotImplementedError("there may be a default for each key")
    return OPS["LookupTableFindV2"](handle.shared, keys.stacked, default.shared)


@_table_op("LookupTableSize", " -> size: int64", Effect.READS, scalar_shape)
def _size_kernel(handle: np.ndarray) -> int:
    return len(_table(handle).entries)


@_table_op("LookupTableExport", " -> keys: Tkeys, values: Tvalues", Effect.READS)
def _export_kernel(handle: np.ndarray, *, Tkeys: DType, Tvalues: DType) -> Any:
    return _table(handle, Tkeys, Tvalues).export()


@_table_op("LookupTableInsert", ", keys: Tin, values: Tout ->", Effect.WRITES)
def _insert_kernel(handle: Any, keys: Any, values: Any, *, Tin: DType, Tout: DType) -> None:
    _table(handle, Tin, Tout).insert(keys, values)


@_table_op("LookupTableImport", ", keys: Tin, values: Tout ->", Effect.WRITES)
def _import_kernel(handle: Any, keys: Any, values: Any, *, Tin: DType, Tout: DType) -> None:
    _table(handle, Tin, Tout).load(keys, values)


@_table_op("InitializeTable", ", keys: Tkey, values: Tval ->", Effect.WRITES)
def _initialize_kernel(handle: Any, keys: Any, values: Any, *, Tkey: DType, Tval: DType) -> None:
    _table(handle, Tkey, Tval).load(keys, values)


@_table_op(
    "InitializeTableFromTextFile",
    ", filename: string ->",
    Effect.WRITES,
    key_index=int,
    value_index=int,
    vocab_size=-1,
    delimiter="\t",
    offset=0,
)
def _from_file_kernel(
    handle: np.ndarray, filename: np.ndarray, *, key_index: int, value_index: int, vocab_size: int,
    delimiter: str, offset: int, origin: Origin | None,
) -> None:  # fmt: skip
    table = _table(handle)
    if not isinstance(table, StaticTable):
        raise ValueError("only a static table can be filled from a file.")
    if len(encoded(delimiter)) != 1:
        raise ValueError(f"the delimiter must be one byte, got {delimiter!r}.")
    if not table.is_filled:
        path = permitted_path(scalar(filename, "filename"), origin)
        lines = _vocabularies.read_lines(path, vocab_size)
        keys, values = (
            _vocabularies.column(path, lines, index, dtype, encoded(delimiter), offset)
            for index, dtype in ((key_index, table.key_dtype), (value_index, table.value_dtype))
        )
        table.load(keys, values, f" in {path}")


remove = define_op("LookupTableRemoveV2", "table_handle: resource, keys: Tin ->", Effect.WRITES)
remove.no_gradient().kernel(lambda handle, keys, *, Tin: _table(handle, Tin).remove(keys))
