"""Tables that can change, and that checkpoints store."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import init_scope, op_scope
from headrace.lookup._static import LookupInterface

__all__ = ["DenseHashTable", "MutableHashTable"]


class _ChangingTable(LookupInterface):
    def __init__(
        self, types: Any, default_value: Any, name: str, checkpoint: bool, is_anonymous: bool
    ) -> None:
        super().__init__(*types)
        self._name, self._is_anonymous = name, is_anonymous
        with init_scope():
            self._default_value = convert_to_tensor(default_value, self.value_dtype)
            self._create_now()
            if checkpoint and self.name is not None:
                self.resource_handle.graph.add_to_collection("saveable_objects", self)

    def _find(self, keys: Any, default: Any, name: str | None) -> Any:
        with op_scope(name, f"{self.name}_lookup_table_find"):
            keys = convert_to_tensor(keys, self.key_dtype, name="keys")
            default = convert_to_tensor(default, self.value_dtype)
            return raw.LookupTableFindV2(self.resource_handle, keys, default)

    def insert(self, keys: Any, values: Any, name: str | None = None) -> Any:
        """Set the values of some keys."""
        with op_scope(name, f"{self.name}_lookup_table_insert"):
            keys = convert_to_tensor(keys, self.key_dtype, name="keys")
            values = convert_to_tensor(values, self.value_dtype, name="values")
            return raw.LookupTableInsertV2(self.resource_handle, keys, values)

    def remove(self, keys: Any, name: str | None = None) -> Any:
        """Forget those of the keys that are in the table."""
        with op_scope(name, f"{self.name}_lookup_table_remove"):
            return raw.LookupTableRemoveV2(self.resource_handle, self._keys(keys))

    def export(self, name: str | None = None) -> tuple[Any, Any]:
        """All keys and all values. A DenseHashTable includes its empty buckets."""
        with op_scope(name, f"{self.name}_lookup_table_export_values"):
            types: Any = {"Tkeys": self.key_dtype, "Tvalues": self.value_dtype}
            return tuple(raw.LookupTableExportV2(self.resource_handle, **types))

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return dict(zip(("table-keys", "table-values"), self.export(), strict=True))

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        keys, values = restored_tensors["table-keys"], restored_tensors["table-values"]
        return raw.LookupTableImportV2(self.resource_handle, keys, values)


class MutableHashTable(_ChangingTable):
    """A table of scalars or vectors, shaped like `default_value`."""

    def __init__(
        self, key_dtype: Any, value_dtype: Any, default_value: Any, name: str = "MutableHashTable",
        checkpoint: bool = True, experimental_is_anonymous: bool = False,
    ) -> None:  # fmt: skip
        types = key_dtype, value_dtype
        super().__init__(types, default_value, name, checkpoint, experimental_is_anonymous)

    def _create_resource(self) -> Any:
        shape = self._default_value.shape
        if shape.rank == 0:
            return self._new_handle("MutableHashTable", self._is_anonymous, name=self._name)
        kind = "MutableHashTableOfTensors"
        return self._new_handle(kind, self._is_anonymous, value_shape=shape, name=self._name)

    def lookup(self, keys: Any, dynamic_default_values: Any = None, name: str | None = None) -> Any:
        """The value of each key. `dynamic_default_values` is one default, or one for each key."""
        default = self._default_value if dynamic_default_values is None else dynamic_default_values
        return self._find(keys, default, name)


class DenseHashTable(_ChangingTable):
    """A table whose keys may be vectors. `empty_key` and `deleted_key` are never used as keys."""

    def __init__(
        self, key_dtype: Any, value_dtype: Any, default_value: Any, empty_key: Any,
        deleted_key: Any, initial_num_buckets: int | None = None,
        name: str = "MutableDenseHashTable", checkpoint: bool = True,
        experimental_is_anonymous: bool = False,
    ) -> None:  # fmt: skip
        with init_scope():
            self._empty_key = convert_to_tensor(empty_key, key_dtype, name="empty_key")
            self._deleted_key = convert_to_tensor(deleted_key, key_dtype, name="deleted_key")
        self._buckets, types = initial_num_buckets, (key_dtype, value_dtype)
        super().__init__(types, default_value, name, checkpoint, experimental_is_anonymous)

    def _create_resource(self) -> Any:
        return self._new_handle(
            "MutableDenseHashTable",
            self._is_anonymous,
            self._empty_key,
            self._deleted_key,
            value_shape=self._default_value.shape,
            initial_num_buckets=self._buckets,
            name=self._name,
        )

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """The value of each key."""
        return self._find(keys, self._default_value, name)

    insert_or_assign, erase = _ChangingTable.insert, _ChangingTable.remove
