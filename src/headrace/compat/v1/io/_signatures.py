"""The functions whose arguments TensorFlow 1 ordered or named differently."""

from __future__ import annotations

from typing import Any

from headrace import io
from headrace._engine.core import dtypes
from headrace.compat.v1.strings._signatures import either

__all__ = [
    "decode_csv", "decode_raw", "parse_example", "parse_single_example", "serialize_many_sparse",
    "serialize_sparse",
]  # fmt: skip


def decode_csv(
    records: Any, record_defaults: Any, field_delim: str = ",", use_quote_delim: bool = True,
    name: str | None = None, na_value: str = "", select_cols: Any = None,
) -> Any:  # fmt: skip
    """A tensor for each column of CSV records."""
    form = field_delim, use_quote_delim, na_value, select_cols
    return io.decode_csv(records, record_defaults, *form, name)


def decode_raw(
    input_bytes: Any = None, out_type: Any = None, little_endian: bool = True,
    name: str | None = None, bytes: Any = None,
) -> Any:  # fmt: skip
    """The bytes of each string as a vector of numbers."""
    if out_type is None:
        raise ValueError("decode_raw needs an out_type.")
    data = either(input_bytes=input_bytes, bytes=bytes)
    return io.decode_raw(data, out_type, little_endian, name=name)


def parse_example(
    serialized: Any, features: Any, name: str | None = None, example_names: Any = None
) -> Any:
    """A tensor for each described feature, from a vector of serialized Examples."""
    return io.parse_example(serialized, features, example_names, name)


def parse_single_example(
    serialized: Any, features: Any, name: str | None = None, example_names: Any = None
) -> Any:
    """A tensor for each described feature of one serialized Example."""
    return io.parse_single_example(serialized, features, example_names, name)


def serialize_sparse(sp_input: Any, name: str | None = None, out_type: Any = dtypes.string) -> Any:
    """A SparseTensor as three strings or variants."""
    return io.serialize_sparse(sp_input, out_type, name)


def serialize_many_sparse(
    sp_input: Any, name: str | None = None, out_type: Any = dtypes.string
) -> Any:
    """Each row of a SparseTensor as three strings or variants."""
    return io.serialize_many_sparse(sp_input, out_type, name)
