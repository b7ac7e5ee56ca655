"""The state behind lookup tables."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from headrace._engine.core import errors
from headrace._engine.core.dtypes import DType
from headrace._engine.ops._array_rules import blank
from headrace._engine.ops._hashes import murmur
from headrace._engine.ops._strings import shown

Shape = tuple[int, ...]


class Table:
    """Keys and values that may change. Each change is one step of a dict, so it needs no lock."""

    key_shape: Shape = ()

    def __init__(self, key_dtype: DType, value_dtype: DType, value_shape: Shape = ()) -> None:
        self.key_dtype, self.value_dtype, self.value_shape = key_dtype, value_dtype, value_shape
        self.entries: dict[Any, Any] = {}

    def check_dtypes(self, keys: DType, values: DType | None = None) -> None:
        """Raise ValueError unless an op's dtypes are the table's."""
        if keys is not self.key_dtype or values not in (None, self.value_dtype):
            raise ValueError(
                f"the table maps {self.key_dtype.name} to {self.value_dtype.name}, but got "
                f"{keys.name} keys" + (f" and {values.name} values." if values else ".")
            )

    def _keys(self, keys: np.ndarray) -> tuple[list[Any], Shape]:
        """The keys as a dict holds them, and the shape of their values."""
        return keys.ravel().tolist(), keys.shape + self.value_shape

    def _values(self, values: np.ndarray, shape: Shape) -> list[Any]:
        if values.shape != shape:
            raise ValueError(f"these keys need values of shape {shape}, got {values.shape}.")
        count = math.prod(shape[: len(shape) - len(self.value_shape)])
        return values.reshape(count, *self.value_shape).tolist()

    def _pairs(self, keys: np.ndarray, values: np.ndarray) -> list[tuple[Any, Any]]:
        listed, shape = self._keys(keys)
        return list(zip(listed, self._values(values, shape), strict=True))

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        """The value of each key. `default` is one value, or one for each key."""
        listed, shape = self._keys(keys)
        is_shared = default.shape == self.value_shape
        defaults = itertools.repeat(default.tolist()) if is_shared else self._values(default, shape)
        found = list(map(self.entries.get, listed, defaults))
        return np.array(found, self.value_dtype.numpy).reshape(shape)

    def insert(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Set the values of some keys."""
        self.entries.update(self._pairs(keys, values))

    def remove(self, keys: np.ndarray) -> None:
        """Forget those of the keys that are there."""
        for key in self._keys(keys)[0]:
            self.entries.pop(key, None)

    def load(self, keys: np.ndarray, values: np.ndarray) -> None:
        """Replace the contents by what `export` gave."""
        self.entries = dict(self._pairs(keys, values))

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        """All keys and all values."""
        entries = self.entries.copy()
        keys = np.array(list(entries), self.key_dtype.numpy)
        values = np.array(list(entries.values()), self.value_dtype.numpy)
        return keys, values.reshape(len(entries), *self.value_shape)


class StaticTable(Table):
    """A table that is filled once."""

    is_filled = False

    def _check_filled(self) -> None:
        if not self.is_filled:
            raise errors.FailedPreconditionError.of(
                "Table not initialized. Run its initializer first, for example with "
                "sess.run(tf.compat.v1.tables_initializer())."
            )

    def find(self, keys: np.ndarray, default: np.ndarray) -> np.ndarray:
        self._check_filled()
        return super().find(keys, default)

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        self._check_filled()
        return super().export()

    def insert(self, *arrays: np.ndarray) -> None:  # type: ignore[override]
        raise NotImplementedError("a static table cannot change. Use a MutableHashTable.")

    remove = insert  # type: ignore[assignment]

    def load(self, keys: np.ndarray, values: np.ndarray, source: str = "") -> None:
        pairs = self._pairs(keys, values)
        entries = dict(pairs)
        for key, value in pairs if len(entries) < len(pairs) else ():
            if entries[key] != value:
                raise errors.FailedPreconditionError.of(
                    f"HashTable has different value for same key: {shown(key)} is given both "
                    f"{shown(value)} and {shown(entries[key])}{source}."
                )
        if not self.is_filled:
            self.entries, self.is_filled = entries, True
        elif len(entries) != len(self.entries):
            raise errors.FailedPreconditionError.of(
                "Table was already initialized with different data."
            )


class DenseTable(Table):
    """A table whose keys may be vectors, and that is exported as an open-addressed array."""

    def __init__(
        self, types: tuple[DType, DType], value_shape: Shape, empty: np.ndarray,
        deleted: np.ndarray, buckets: int, max_load: float,
    ) -> None:  # fmt: skip
        super().__init__(*types, value_shape)
        if empty.ndim > 1 or empty.shape != deleted.shape or np.array_equal(empty, deleted):
            raise ValueError("empty_key and deleted_key must be two different keys of one shape.")
        if buckets < 4 or buckets & (buckets - 1):
            raise ValueError(f"the number of buckets must be a power of 2 from 4, got {buckets}.")
        if not 0 < max_load < 1:
            raise ValueError(f"max_load_factor must be between 0 and 1, got {max_load}.")
        self.key_shape, self.buckets, self.max_load = empty.shape, buckets, max_load
        self.empty, self.reserved = empty, {*self._listed(empty), *self._listed(deleted)}

    def _listed(self, keys: np.ndarray) -> list[Any]:
        rows = keys.reshape(-1, *self.key_shape).tolist()
        return list(map(tuple, rows)) if self.key_shape else rows

    def _keys(self, keys: np.ndarray) -> tuple[list[Any], Shape]:
        outer = keys.shape[: keys.ndim - len(self.key_shape)]
        if outer + self.key_shape != keys.shape:
            raise ValueError(f"the keys' shape {keys.shape} must end in {self.key_shape}.")
        listed = self._listed(keys)
        if not self.reserved.isdisjoint(listed):
            raise ValueError("the table's empty_key and deleted_key cannot be used as keys.")
        return listed, outer + self.value_shape

    def load(self, keys: np.ndarray, values: np.ndarray) -> None:
        pairs = zip(self._listed(keys), values.reshape(-1, *self.value_shape).tolist(), strict=True)
        self.entries = {key: value for key, value in pairs if key not in self.reserved}
        self.buckets = 1 << (max(len(keys), 4) - 1).bit_length()

    def _hash(self, key: Any) -> int:
        parts = [murmur(k) if isinstance(k, bytes) else k % 2**64 for k in key]
        result = 0
        for part in parts:
            result = (result ^ (part + 0x9E3779B97F4A7800 + (result << 10) + (result >> 4))) % 2**64
        return parts[0] if len(parts) == 1 else result

    def export(self) -> tuple[np.ndarray, np.ndarray]:
        # TensorFlow takes the arrays over as they are, so each key must be where it will look.
        keys, values = super().export()
        while len(keys) > self.buckets * self.max_load:
            self.buckets *= 2
        keys = keys.reshape(len(keys), self.empty.size)
        places: dict[int, None] = {}
        for key in keys.tolist():
            place, step = self._hash(key) % self.buckets, 1
            while place in places:
                place, step = (place + step) % self.buckets, step + 1
            places[place] = None
        all_keys = np.tile(self.empty, (self.buckets, 1))
        all_values = blank((self.buckets, math.prod(self.value_shape)), values.dtype)
        all_keys[list(places)] = keys
        all_values[list(places)] = values.reshape(len(keys), all_values.shape[1])
        return all_keys, all_values
