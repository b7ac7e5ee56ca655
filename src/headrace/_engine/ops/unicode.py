"""Strings to and from Unicode code points."""

from __future__ import annotations

import codecs
import itertools
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.registry import define_op
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._scripts import script_of
from headrace._engine.ops._strings import (
    checked_splits,
    elementwise,
    mapped,
    row_splits,
    shown,
    strings,
)

_FAULTS: dict[str, Any] = {
    "errors": Attr("string", "replace", ("strict", "replace", "ignore")),
    "replacement_char": 0xFFFD,
}
_DECODING: dict[str, Any] = {"input_encoding": str, "replace_control_characters": False, **_FAULTS}
_OUTPUT = Attr("string", allowed=("UTF-8", "UTF-16-BE", "UTF-32-BE"))
_SPLITS = Attr("type", dtypes.int64, dtypes.INDICES)


class _Decoder:
    def __init__(
        self, input_encoding: str, errors: str, replacement_char: int,
        replace_control_characters: bool, **others: Any,
    ) -> None:  # fmt: skip
        try:
            "a".encode(input_encoding)
        except LookupError:
            raise ValueError(f"there is no encoding named {input_encoding!r}.") from None
        if not 0 <= replacement_char <= 0x10FFFF:
            raise ValueError(f"replacement_char {replacement_char} is not a code point.")
        self.codec, self.errors = codecs.lookup(input_encoding).name, errors
        self.replacement, self.controls = chr(replacement_char), replace_control_characters

    def _codec_for(self, item: bytes) -> tuple[str, int]:
        """The codec with its byte order settled, and the length of a mark that gave the order."""
        if self.codec not in ("utf-16", "utf-32"):
            return self.codec, 0
        for codec in (f"{self.codec}-le", f"{self.codec}-be"):
            if item.startswith(mark := "\ufeff".encode(codec)):
                return codec, len(mark)
        return f"{self.codec}-be", 0

    def _pieces(self, item: bytes) -> list[tuple[str | None, int]]:
        """Each character, or None for each fault, and the byte at which it starts."""
        codec, position = self._codec_for(item)
        pieces: list[tuple[str | None, int]] = []
        while position < len(item):
            try:
                text, fault = item[position:].decode(codec), None
            except UnicodeDecodeError as error:
                text = item[position : position + error.start].decode(codec)
                fault = position + error.start, position + error.end
            for character in text:
                is_refused = self.controls and character < " "
                pieces.append((None if is_refused else character, position if pieces else 0))
                position += len(character.encode(codec))
            if fault is None:
                break
            pieces.append((None, fault[0]))
            position = fault[1]
        return pieces

    def with_offsets(self, item: bytes) -> tuple[str, list[int]]:
        """The text, and the byte at which each character starts."""
        pieces = self._pieces(item)
        faults = [offset for character, offset in pieces if character is None]
        if faults and self.errors == "strict":
            raise ValueError(f"{shown(item)} is not valid {self.codec} at byte {faults[0]}.")
        kept = [piece for piece in pieces if piece[0] or self.errors == "replace"]
        return "".join(each or self.replacement for each, _ in kept), [at for _, at in kept]

    def text(self, item: bytes) -> str:
        """The text alone, which is quicker."""
        if self.codec == "utf-8" and not self.controls:
            try:
                return item.decode()
            except UnicodeDecodeError:
                pass
        return self.with_offsets(item)[0]


def _points(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
    return row_splits([*map(len, texts)]), points


def _decoded_shapes(x: Tensor) -> list[list[int | None]]:
    count = x.shape.num_elements()
    return [[None if count is None else count + 1], [None], [None]]


_DECODE = "input: string -> row_splits: Tsplits, char_values: int32"
decode = define_op("UnicodeDecode", _DECODE, Tsplits=_SPLITS, **_DECODING).no_gradient()
decode.shape(lambda x: _decoded_shapes(x)[:2])
decode.kernel(lambda x, **attrs: _points([*map(_Decoder(**attrs).text, x.flat)]))

decode_with_offsets = define_op(
    "UnicodeDecodeWithOffsets",
    f"{_DECODE}, char_to_byte_starts: int64",
    Tsplits=_SPLITS,
    **_DECODING,
).no_gradient()
decode_with_offsets.shape(_decoded_shapes)


@decode_with_offsets.kernel
def _decode_with_offsets_kernel(x: np.ndarray, **attrs: Any) -> Any:
    rows = [*map(_Decoder(**attrs).with_offsets, x.flat)]
    offsets = itertools.chain.from_iterable(offsets for _, offsets in rows)
    return *_points([text for text, _ in rows]), list(offsets)


transcode = elementwise(
    "UnicodeTranscode", "input: string -> output: string", output_encoding=_OUTPUT, **_DECODING
)


@transcode.kernel
def _transcode_kernel(x: np.ndarray, *, output_encoding: str, **attrs: Any) -> np.ndarray:
    decoder = _Decoder(**attrs)
    return mapped(lambda item: decoder.text(item).encode(output_encoding), x)


encode = define_op(
    "UnicodeEncode",
    "input_values: int32, input_splits: Tsplits -> output: string",
    output_encoding=_OUTPUT,
    Tsplits=_SPLITS,
    **_FAULTS,
).no_gradient()


@encode.shape
def _encode_shape(values: Tensor, splits: Tensor) -> list[int | None]:
    count = splits.shape.with_rank(1).num_elements()
    return [None if count is None else max(count - 1, 0)]


@encode.kernel
def _encode_kernel(
    values: np.ndarray, splits: np.ndarray, *, output_encoding: str, errors: str,
    replacement_char: int,
) -> np.ndarray:  # fmt: skip
    bounds = checked_splits(values, splits)
    is_faulty = (values < 0) | (values > 0x10FFFF) | (values >> 11 == 0xD800 >> 11)
    if errors == "strict" and is_faulty.any():
        raise ValueError(f"{values[is_faulty][0]} is not the code point of a Unicode character.")
    if errors == "ignore":
        values, bounds = values[~is_faulty], row_splits(~is_faulty)[splits].tolist()
    else:
        values = np.where(is_faulty, replacement_char, values)
    text = values.astype("<i4").tobytes().decode("utf-32-le")
    return strings([text[a:b].encode(output_encoding) for a, b in itertools.pairwise(bounds)])


elementwise("UnicodeScript", "input: int32 -> output: int32").kernel(
    lambda x: mapped(script_of, x, np.int32)
)
