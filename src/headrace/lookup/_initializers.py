"""What static tables are filled from."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import init_scope, op_scope
from headrace._engine.core.state import state
from headrace._engine.core.trackable import Trackable
from headrace._engine.tracking.resources import Asset

__all__ = ["KeyValueTensorInitializer", "TextFileIndex", "TextFileInitializer"]


class TableInitializerBase(Trackable):
    """Knows the dtypes of a table, and fills it in `initialize(table)`."""

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self.key_dtype, self.value_dtype = dtypes.as_dtype(key_dtype), dtypes.as_dtype(value_dtype)

    def _fill(self, op: Any, table: Any, *inputs: Any, **attrs: Any) -> Any:
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"The table maps {table.key_dtype.name} to {table.value_dtype.name}, but its "
                f"initializer {self.key_dtype.name} to {self.value_dtype.name}."
            )
        node = op(table.resource_handle, *inputs, **attrs)
        if node is not None:
            node.graph.add_to_collection("table_initializer", node)
        return node


class KeyValueTensorInitializer(TableInitializerBase):
    """Fills a table from a vector of keys and one of values."""

    def __init__(
        self, keys: Any, values: Any, key_dtype: Any = None, value_dtype: Any = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        with init_scope():
            self._keys = convert_to_tensor(keys, key_dtype, name="keys")
            self._values = convert_to_tensor(values, value_dtype, name="values")
        self._name = name or "key_value_init"
        super().__init__(self._keys.dtype, self._values.dtype)

    def initialize(self, table: Any) -> Any:
        """Fill the table. In a graph, return the node that does."""
        with op_scope(self._name, ""):
            return self._fill(raw.LookupTableImportV2, table, self._keys, self._values)


class TextFileIndex:
    """What a key or value can be, besides the field at an index."""

    WHOLE_LINE, LINE_NUMBER = -2, -1


class TextFileInitializer(TableInitializerBase):
    """Fills a table with an entry for each of the first `vocab_size` lines of a file."""

    def __init__(
        self, filename: Any, key_dtype: Any, key_index: int, value_dtype: Any, value_index: int,
        vocab_size: int | None = None, delimiter: str = "\t", name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:  # fmt: skip
        super().__init__(key_dtype, value_dtype)
        if filename is None or (isinstance(filename, (str, bytes)) and not filename):
            raise ValueError("TextFileInitializer needs a filename.")
        parts = ("key", key_index, self.key_dtype), ("value", value_index, self.value_dtype)
        for part, index, dtype in parts:
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"Invalid {part}_index {index}.")
            if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
                raise ValueError(
                    f"A {part} that is the line number must be int64, not {dtype.name}."
                )
            if index == TextFileIndex.WHOLE_LINE and not (dtype.is_integer or dtype == "string"):
                raise ValueError(f"A {part} that is the whole line must be a string or an integer.")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be greater than 0, got {vocab_size}.")
        self._name = name or "text_file_init"
        asset = filename if isinstance(filename, Asset) else Asset(filename)
        self._filename = self._track_trackable(asset, "_filename")
        self._attrs = {
            "key_index": key_index,
            "value_index": value_index,
            "vocab_size": vocab_size,
            "delimiter": delimiter,
            "offset": value_index_offset,
        }

    def initialize(self, table: Any) -> Any:
        """Fill the table. In a graph, return the node that does."""
        path: Any = self._filename.asset_path
        with op_scope(self._name, ""):
            node = self._fill(raw.InitializeTableFromTextFileV2, table, path, **self._attrs)
        if (
            node is not None
            and getattr(path, "graph", None) is state.graph
            and path.op.type == "Const"
        ):
            node.graph.add_to_collection("asset_filepaths", path)
        return node
