"""Strings as sequences of Unicode code points.

`errors` is "strict", "replace" (by `replacement_char`) or "ignore".
"""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace.strings._ragged import dense_or_ragged, is_ragged, known_rank, on_values, on_vectors

__all__ = [
    "unicode_decode", "unicode_decode_with_offsets", "unicode_encode", "unicode_script",
    "unicode_split", "unicode_split_with_offsets", "unicode_transcode",
]  # fmt: skip


def _decode(op: Any, x: Any, encoding: str, errors: str, char: int, controls: bool) -> list[Any]:
    def rows(vector: Any) -> list[Any]:
        splits, *columns = op(
            vector,
            input_encoding=encoding,
            errors=errors,
            replacement_char=char,
            replace_control_characters=controls,
        )
        return [tf.RaggedTensor.from_row_splits(each, splits, validate=False) for each in columns]

    return on_vectors(rows, dense_or_ragged(x, dtypes.string))


def unicode_decode(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """The code points of each string, along a new ragged axis."""
    with op_scope(name, "UnicodeDecode"):
        how = input_encoding, errors, replacement_char, replace_control_characters
        return _decode(raw.UnicodeDecode, input, *how)[0]


def unicode_decode_with_offsets(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False, name: str | None = None,
) -> Any:  # fmt: skip
    """The code points of each string, and the byte at which each starts."""
    with op_scope(name, "UnicodeDecodeWithOffsets"):
        how = input_encoding, errors, replacement_char, replace_control_characters
        return tuple(_decode(raw.UnicodeDecodeWithOffsets, input, *how))


def _encode(x: Any, attrs: dict[str, Any]) -> Any:
    if is_ragged(x) and known_rank(x) > 2:
        return x.with_values(_encode(x.values, attrs))
    if is_ragged(x):
        return raw.UnicodeEncode(x.values, x.row_splits, **attrs)
    if known_rank(x) == 0:
        raise ValueError("`input` must have rank 1 or more.")
    shape = tf.shape(x)
    splits = tf.range(tf.reduce_prod(shape[:-1]) + 1) * shape[-1]
    return tf.reshape(raw.UnicodeEncode(tf.reshape(x, [-1]), splits, **attrs), shape[:-1])


def unicode_encode(
    input: Any, output_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:  # fmt: skip
    """A string for the code points along the last axis."""
    attrs = {"output_encoding": output_encoding, "errors": errors}
    with op_scope(name, "UnicodeEncode"):
        x = dense_or_ragged(input, dtypes.int32)
        return _encode(x, {**attrs, "replacement_char": replacement_char})


def _each_alone(points: Any, *how: Any) -> Any:
    return on_values(lambda x: unicode_encode(tf.expand_dims(x, -1), *how), points)


def unicode_split(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:  # fmt: skip
    """The characters of each string, along a new ragged axis."""
    how = input_encoding, errors, replacement_char
    with op_scope(name, "UnicodeSplit"):
        return _each_alone(unicode_decode(input, *how), *how)


def unicode_split_with_offsets(
    input: Any, input_encoding: str, errors: str = "replace", replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:  # fmt: skip
    """The characters of each string, and the byte at which each starts."""
    how = input_encoding, errors, replacement_char
    with op_scope(name, "UnicodeSplitWithOffsets"):
        points, offsets = unicode_decode_with_offsets(input, *how)
        return _each_alone(points, *how), offsets


def unicode_transcode(
    input: Any, input_encoding: str, output_encoding: str, errors: str = "replace",
    replacement_char: int = 0xFFFD, replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:  # fmt: skip
    """Each string in another encoding."""
    return on_values(
        raw.UnicodeTranscode,
        input,
        input_encoding=input_encoding,
        output_encoding=output_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
        name=name,
    )


def unicode_script(input: Any, name: str | None = None) -> Any:
    """The script of each code point, as its number in ICU's UScriptCode."""
    return on_values(raw.UnicodeScript, input, name=name)
