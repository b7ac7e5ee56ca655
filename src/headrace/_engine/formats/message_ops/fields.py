"""Encoding and decoding chosen fields of any protobuf message."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.formats import protos
from headrace._engine.formats.message_ops.tensors import parsed
from headrace._engine.ops._array_rules import blank
from headrace._engine.ops._strings import encoded, shown, strings
from headrace._engine.ops.files import permitted_path

_LOCAL = "local://"


def _descriptor_set(source: str, origin: Origin | None) -> bytes | None:
    if source in ("", _LOCAL):
        return None
    if source.startswith("bytes://"):
        return encoded(source)[len("bytes://") :]
    with open(permitted_path(encoded(source), origin), "rb") as file:
        return file.read()


@functools.lru_cache(64)
def _descriptor(message_type: str, descriptor_set: bytes | None) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    pool = descriptor_pool.Default()
    if descriptor_set is not None:
        pool = descriptor_pool.DescriptorPool()
        for file in parsed(descriptor_pb2.FileDescriptorSet, descriptor_set).file:
            pool.Add(file)
    elif message_type.startswith("tensorflow.") and hasattr(protos, message_type.split(".")[1]):
        pool = getattr(protos, message_type.split(".")[1]).DESCRIPTOR.file.pool
    try:
        return pool.FindMessageTypeByName(message_type)
    except KeyError:
        raise ValueError(f"no descriptor was found for the message {message_type!r}.") from None


@functools.lru_cache(64)
def _view(descriptor: Any, names: tuple[str, ...]) -> tuple[Any, list[Any]]:
    """The named fields, and a message class that has them as lists of numbers or bytes.

    On the wire a single value, text, an enum and a message look the same as these.
    """
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    if missing := [name for name in names if name not in descriptor.fields_by_name]:
        raise ValueError(f"{descriptor.full_name} has no field {missing[0]!r}.")
    fields = [descriptor.fields_by_name[name] for name in names]
    kinds = descriptor_pb2.FieldDescriptorProto
    plain = {
        kinds.TYPE_MESSAGE: kinds.TYPE_BYTES,
        kinds.TYPE_STRING: kinds.TYPE_BYTES,
        kinds.TYPE_ENUM: kinds.TYPE_INT32,
    }
    file = descriptor_pb2.FileDescriptorProto(name="view.proto")
    view = file.message_type.add(name=descriptor.name)
    for field in dict.fromkeys(fields):
        kind = plain.get(field.type, field.type)
        added = view.field.add(
            name=field.name, number=field.number, type=kind, label="LABEL_REPEATED"
        )
        if field.is_packed:
            added.options.packed = True
    built = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(built.message_types_by_name[view.name]), fields


def _is_repeated(field: Any) -> bool:
    return isinstance(field.default_value, list)


def _wire_dtype(field: Any, dtype: dtypes.DType) -> np.dtype:
    """The dtype of a field's values. Raises if a tensor of `dtype` cannot stand for them."""
    names = (
        "",
        "int32",
        "int64",
        "uint32",
        "uint64",
        "float64",
        "float32",
        "bool",
        "int32",
        "O",
        "O",
    )
    own = np.dtype(names[field.cpp_type])
    kinds = {own.kind, dtype.numpy.kind}
    if (len(kinds) > 1 and kinds != {"i", "u"}) or own.itemsize > dtype.numpy.itemsize:
        raise ValueError(f"the field {field.full_name} does not fit a {dtype.name} tensor.")
    return own


encode = define_op(
    "EncodeProto",
    "sizes: int32, values: *Tinput_types -> bytes: string",
    field_names=Attr("list(string)"),
    message_type=str,
    descriptor_source=_LOCAL,
).no_gradient()
encode.shape(lambda sizes, values: sizes.shape.with_rank_at_least(1)[:-1])


@encode.kernel
def _encode_kernel(
    sizes: np.ndarray, values: list[np.ndarray], *, field_names: tuple[str, ...],
    message_type: str, descriptor_source: str, Tinput_types: Any, origin: Origin | None = None,
) -> np.ndarray:  # fmt: skip
    descriptor = _descriptor(message_type, _descriptor_set(descriptor_source, origin))
    cls, fields = _view(descriptor, field_names)
    outer = sizes.shape[:-1]
    if sizes.shape[-1:] != (len(fields),) or len(values) != len(fields):
        raise ValueError(f"sizes and values must have an entry for each of {len(fields)} fields.")
    messages = [cls() for _ in range(math.prod(outer))]
    for i, (field, x, dtype) in enumerate(zip(fields, values, Tinput_types, strict=True)):
        counts = sizes[..., i].ravel()
        if not x.ndim or x.shape[:-1] != outer or counts.max(initial=0) > x.shape[-1]:
            raise ValueError(f"the values of {field.name!r}, of shape {x.shape}, do not fit sizes.")
        rows = x.astype(_wire_dtype(field, dtype)).reshape(len(messages), x.shape[-1]).tolist()
        for message, row, count in zip(messages, rows, counts.clip(0), strict=True):
            getattr(message, field.name).extend(row[:count])
    return strings((message.SerializeToString() for message in messages), outer)


decode = define_op(
    "DecodeProtoV2",
    "bytes: string -> sizes: int32, values: *output_types",
    message_type=str,
    field_names=Attr("list(string)"),
    descriptor_source=_LOCAL,
    message_format="binary",
    sanitize=False,
).no_gradient()


@decode.shape
def _decode_shape(x: Tensor, *, output_types: Any) -> Any:
    count = len(output_types)
    return x.shape.concatenate([count]), [x.shape.concatenate([None])] * count


def _rewritten(descriptor: Any, data: bytes, is_text: bool) -> bytes:
    from google.protobuf import message_factory, text_format

    cls = message_factory.GetMessageClass(descriptor)
    try:
        return (
            text_format.Parse(data, cls()) if is_text else parsed(cls, data)
        ).SerializeToString()
    except text_format.ParseError as error:
        raise ValueError(f"could not parse {shown(data)}: {error}") from None


@decode.kernel
def _decode_kernel(
    x: np.ndarray, *, message_type: str, field_names: tuple[str, ...], output_types: Any,
    descriptor_source: str, message_format: str, sanitize: bool, origin: Origin | None = None,
) -> Any:  # fmt: skip
    if message_format not in ("binary", "text"):
        raise ValueError(f"message_format must be 'binary' or 'text', got {message_format!r}.")
    descriptor = _descriptor(message_type, _descriptor_set(descriptor_source, origin))
    cls, fields = _view(descriptor, field_names)
    records = x.ravel().tolist()
    try:
        if sanitize or message_format == "text":
            records = [_rewritten(descriptor, data, message_format == "text") for data in records]
        messages = [parsed(cls, data) for data in records]
    except ValueError as error:
        raise errors.DataLossError.of(str(error)) from None
    sizes, values = np.zeros((x.size, len(fields)), np.int32), []
    for i, (field, dtype) in enumerate(zip(fields, output_types, strict=True)):
        own, kept = _wire_dtype(field, dtype), slice(0 if _is_repeated(field) else -1, None)
        rows = [getattr(message, field.name)[kept] for message in messages]
        sizes[:, i] = [*map(len, rows)]
        table = blank((x.size, sizes[:, i].max(initial=1)), own)
        if default := field.default_value:
            table.fill(default.encode() if isinstance(default, str) else default)
        for place, row in enumerate(rows):
            table[place, : len(row)] = np.array(row, own)
        values.append(table.astype(dtype.numpy).reshape(*x.shape, table.shape[1]))
    return sizes.reshape(*x.shape, len(fields)), values
