"""Whole files, and tensors to and from strings."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.sparse_tensor import SparseTensor, as_sparse
from headrace.strings._ragged import on_values

__all__ = [
    "decode_base64", "decode_compressed", "decode_csv", "decode_json_example", "decode_proto",
    "decode_raw", "deserialize_many_sparse", "encode_base64", "encode_proto",
    "match_filenames_once", "matching_files", "parse_tensor", "read_file", "serialize_many_sparse",
    "serialize_sparse", "serialize_tensor", "write_file",
]  # fmt: skip


def _path(value: Any) -> Any:
    return value.__fspath__() if hasattr(value, "__fspath__") else value


def read_file(filename: Any, name: str | None = None) -> Any:
    """The contents of a file."""
    return raw.ReadFile(_path(filename), name=name)


def write_file(filename: Any, contents: Any, name: str | None = None) -> Any:
    """Write a file, making its folder if needed. A failure leaves the previous file."""
    return raw.WriteFile(_path(filename), contents, name=name)


def matching_files(pattern: Any, name: str | None = None) -> Any:
    """The sorted paths that match one pattern or several."""
    return raw.MatchingFiles(_path(pattern), name=name)


def match_filenames_once(pattern: Any, name: str | None = None) -> Any:
    """A local variable that holds the paths that match when it is initialized."""
    v1 = tf.compat.v1
    with op_scope(name, "matching_filenames") as scope:
        return v1.Variable(
            matching_files(pattern),
            name=scope or name,
            trainable=False,
            validate_shape=False,
            collections=[v1.GraphKeys.LOCAL_VARIABLES],
        )


def decode_raw(
    input_bytes: Any, out_type: Any, little_endian: bool = True, fixed_length: Any = None,
    name: str | None = None,
) -> Any:  # fmt: skip
    """The bytes of each string as a vector of numbers, first cut or padded to `fixed_length`."""
    attrs = {"out_type": out_type, "little_endian": little_endian, "name": name}
    if fixed_length is None:
        return raw.DecodeRaw(input_bytes, **attrs)
    return raw.DecodePaddedRaw(input_bytes, fixed_length, **attrs)


def decode_csv(
    records: Any, record_defaults: Any, field_delim: str = ",", use_quote_delim: bool = True,
    na_value: str = "", select_cols: Any = None, name: str | None = None,
) -> list[Any]:  # fmt: skip
    """A tensor for each column of CSV records. An empty default makes its column required."""
    if select_cols is not None:
        select_cols = list(select_cols)
        if select_cols != sorted(set(select_cols)) or min(select_cols, default=0) < 0:
            raise ValueError(f"select_cols must rise strictly from 0 or more, got {select_cols}.")
        if len(select_cols) != len(record_defaults):
            raise ValueError("select_cols and record_defaults must have the same length.")
    return raw.DecodeCSV(
        records,
        record_defaults,
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=na_value,
        select_cols=select_cols,
        name=name,
    )


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Any:
    """Each string in web-safe base64."""
    return on_values(raw.EncodeBase64, input, pad=pad, name=name)


def decode_base64(input: Any, name: str | None = None) -> Any:
    """The bytes of each string of web-safe base64, padded or not."""
    return on_values(raw.DecodeBase64, input, name=name)


def decode_compressed(bytes: Any, compression_type: str = "", name: str | None = None) -> Any:
    """Each string without its "ZLIB" or "GZIP" compression."""
    return on_values(raw.DecodeCompressed, bytes, compression_type=compression_type, name=name)


def decode_json_example(json_examples: Any, name: str | None = None) -> Any:
    """Example messages in binary, from their JSON form."""
    return raw.DecodeJSONExample(json_examples, name=name)


def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    """A tensor as a serialized TensorProto."""
    return raw.SerializeTensor(tensor, name=name)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Any:
    """The tensor in a serialized TensorProto."""
    return raw.ParseTensor(serialized, out_type=out_type, name=name)


def serialize_sparse(sp_input: Any, out_type: Any = dtypes.string, name: str | None = None) -> Any:
    """A SparseTensor as three strings or variants."""
    x = as_sparse(sp_input)
    return raw.SerializeSparse(x.indices, x.values, x.dense_shape, out_type=out_type, name=name)


def serialize_many_sparse(
    sp_input: Any, out_type: Any = dtypes.string, name: str | None = None
) -> Any:
    """Each row of a SparseTensor as three strings or variants."""
    x = as_sparse(sp_input)
    return raw.SerializeManySparse(x.indices, x.values, x.dense_shape, out_type=out_type, name=name)


def deserialize_many_sparse(
    serialized_sparse: Any, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """One SparseTensor with a row for each serialized one."""
    indices, values, shape = raw.DeserializeManySparse(serialized_sparse, dtype=dtype, name=name)
    indices.set_shape([None, rank])
    shape.set_shape([rank])
    return SparseTensor(indices, values, shape)


def encode_proto(
    sizes: Any, values: Any, field_names: Any, message_type: str,
    descriptor_source: Any = "local://", name: str | None = None,
) -> Any:  # fmt: skip
    """Serialized messages that have `sizes` of the `values` for each named field."""
    return raw.EncodeProto(
        sizes,
        values,
        field_names=field_names,
        message_type=message_type,
        descriptor_source=descriptor_source,
        name=name,
    )


def decode_proto(
    bytes: Any, message_type: str, field_names: Any, output_types: Any,
    descriptor_source: Any = "local://", message_format: str = "binary", sanitize: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """The `sizes` and the padded `values` of the named fields of serialized messages."""
    return raw.DecodeProtoV2(
        bytes,
        message_type=message_type,
        field_names=field_names,
        output_types=output_types,
        descriptor_source=descriptor_source,
        message_format=message_format,
        sanitize=sanitize,
        name=name,
    )
