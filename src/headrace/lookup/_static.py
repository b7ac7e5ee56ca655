"""Tables that are filled once."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import init_scope, op_scope
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace._engine.core.state import state
from headrace._engine.tracking.resources import TrackableResource

__all__ = ["StaticHashTable", "StaticVocabularyTable"]


class LookupInterface(TrackableResource):
    """What all tables have."""

    lookup: Callable[..., Any]

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        super().__init__()
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)
        self.name: Any = None
        self._table_id = os.urandom(8).hex()

    def _new_handle(self, kind: str, is_anonymous: bool, *inputs: Any, **attrs: Any) -> Any:
        attrs |= {"key_dtype": self.key_dtype, "value_dtype": self.value_dtype}
        if is_anonymous:
            return getattr(raw, f"Anonymous{kind}")(*inputs, **attrs)
        # A node's table is found again by its name. An eager one lives as long as its handle.
        shared_name = "" if state.graph is None else f"table_{self._table_id}"
        return getattr(raw, f"{kind}V2")(*inputs, **attrs, shared_name=shared_name)

    def _create_now(self) -> None:
        handle = self.resource_handle
        self.name = handle.op.name.rpartition("/")[2] if hasattr(handle, "known") else None

    def _keys(self, keys: Any) -> Any:
        if getattr(keys, "dtype", None) != self.key_dtype and tf.is_tensor(keys):
            raise TypeError(
                f"The table's keys are {self.key_dtype.name}, got {keys.dtype.name}. Use tf.cast."
            )
        return convert_to_tensor(keys, self.key_dtype, name="keys")

    def _on_values(self, function: Callable[[Any], Any], keys: Any) -> Any:
        """Look up the values of dense, sparse or ragged keys, and keep their layout."""
        if isinstance(keys, SparseTensor):
            return keys.with_values(function(keys.values))
        if isinstance(keys, CompositeTensor):
            ragged: Any = keys
            return ragged.with_flat_values(function(ragged.flat_values))
        return function(keys)

    def size(self, name: str | None = None) -> Any:
        """The number of entries."""
        with op_scope(name, f"{self.name}_Size"):
            return raw.LookupTableSizeV2(self.resource_handle)

    def __getitem__(self, keys: Any) -> Any:
        return self.lookup(keys)


class StaticHashTable(LookupInterface):
    """A table that `initializer` fills, and that gives `default_value` for any other key."""

    def __init__(
        self, initializer: Any, default_value: Any, name: str | None = None,
        experimental_is_anonymous: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(initializer.key_dtype, initializer.value_dtype)
        self._initializer, self._name = initializer, name or "hash_table"
        self._is_anonymous = experimental_is_anonymous
        with init_scope():
            self.default_value = convert_to_tensor(default_value, self.value_dtype)
            self.default_value.shape.assert_has_rank(0)
            self._create_now()
            self._init_op = self._initialize()

    def _create_resource(self) -> Any:
        return self._new_handle("HashTable", self._is_anonymous, name=self._name)

    def _initialize(self) -> Any:
        return self._initializer.initialize(self)

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key of a dense, sparse or ragged tensor."""

        def find(x: Any) -> Any:
            x = self._keys(x)
            values = raw.LookupTableFindV2(self.resource_handle, x, self.default_value)
            values.set_shape(x.shape)
            return values

        with op_scope(name, f"{self.name}_Lookup"):
            return self._on_values(find, keys)

    def export(self, name: str | None = None) -> tuple[Any, Any]:
        """All keys and all values."""
        with op_scope(name, f"{self.name}_Export"):
            types: Any = {"Tkeys": self.key_dtype, "Tvalues": self.value_dtype}
            keys, values = raw.LookupTableExportV2(self.resource_handle, **types)
        keys.set_shape([None])
        values.set_shape([None])
        return keys, values


class StaticVocabularyTable(LookupInterface):
    """Maps a vocabulary to its ids, and hashes any other key to the ids that follow."""

    def __init__(
        self, initializer: Any, num_oov_buckets: int, lookup_key_dtype: Any = None,
        name: str | None = None, experimental_is_anonymous: bool = False,
    ) -> None:  # fmt: skip
        if num_oov_buckets <= 0:
            raise ValueError(f"num_oov_buckets must be greater than 0, got {num_oov_buckets}.")
        own = dtypes.string if initializer is None else initializer.key_dtype
        super().__init__(lookup_key_dtype or own, dtypes.int64)
        self._table: Any = None
        if own not in (dtypes.int64, dtypes.string):
            raise TypeError(f"The vocabulary's keys must be int64 or string, not {own.name}.")
        if not (self.key_dtype.is_integer or self.key_dtype is dtypes.string):
            raise TypeError(f"Keys must be integers or strings, not {self.key_dtype.name}.")
        if initializer is not None:
            if own.is_integer != self.key_dtype.is_integer:
                raise TypeError(f"Cannot look up {self.key_dtype.name} keys among {own.name} ones.")
            if initializer.value_dtype is not dtypes.int64:
                raise TypeError(f"Ids must be int64, not {initializer.value_dtype.name}.")
            self._table = StaticHashTable(initializer, -1, None, experimental_is_anonymous)
        self._initializer, self._buckets = initializer, num_oov_buckets
        self.name = name or getattr(self._table, "name", None) or "hash_bucket"

    @property
    def resource_handle(self) -> Any:
        """The handle of the vocabulary's table, or None if there is no vocabulary."""
        return None if self._table is None else self._table.resource_handle

    def _create_resource(self) -> Any:
        return None

    def size(self, name: str | None = None) -> Any:
        """The number of ids, those of the buckets included."""
        with op_scope(name, f"{self.name}_Size"):
            known = tf.constant(0, dtypes.int64) if self._table is None else self._table.size()
            return known + self._buckets

    def _find(self, keys: Any) -> Any:
        keys = texts = self._keys(keys)
        if keys.dtype.is_integer:
            keys = tf.cast(keys, dtypes.int64)
            texts = raw.AsString(keys)
        buckets = raw.StringToHashBucketFast(texts, num_buckets=self._buckets, name="hash_bucket")
        if self._table is None:
            return buckets
        ids = self._table.lookup(keys)
        return tf.where(tf.not_equal(ids, -1), ids, buckets + self._table.size())

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The id of each key of a dense, sparse or ragged tensor."""
        with op_scope(name, f"{self.name}_Lookup"):
            return self._on_values(self._find, keys)
