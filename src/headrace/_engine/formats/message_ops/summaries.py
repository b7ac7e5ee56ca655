"""The ops that give a serialized Summary message, as TensorFlow 1 logs them."""

from __future__ import annotations

import functools
import struct
import sys
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Rule, define_op
from headrace._engine.formats import protos
from headrace._engine.formats.message_ops.tensors import parsed, tensor_message
from headrace._engine.ops._rules import scalar_shape
from headrace._engine.ops._strings import one_string, scalar, shown
from headrace._engine.ops.audio import wav_bytes

PIXELS = frozenset({dtypes.uint8, dtypes.float16, dtypes.float32, dtypes.float64})
Values = list[dict[str, Any]]  # The fields of each Summary.Value.


def _summary_op(op_type: str, inputs: str, **attrs: Any) -> Callable[[Any], Any]:
    """Define an op from a function that gives the values of its summary."""

    def define(values: Any) -> Any:
        op = define_op(op_type, f"{inputs} -> summary: string", **attrs).no_gradient()
        op.shape(scalar_shape)
        rule = Rule(values)

        @op.kernel
        def kernel(*inputs: Any, origin: Origin | None = None, **attrs: Any) -> np.ndarray:
            summary = protos.Summary(value=rule.bind(attrs, origin)(*inputs))
            return one_string(summary.SerializeToString())

        return values

    return define


@_summary_op("ScalarSummary", "tags: string, values: T", T=dtypes.REALS)
def scalar_values(tags: np.ndarray, values: np.ndarray) -> Values:
    """A number for each tag."""
    if tags.shape != values.shape:
        named = f" for the tag {shown(tags.item())}" if tags.size == 1 else ""
        raise ValueError(f"expected values of shape {tags.shape}{named}, got {values.shape}.")
    pairs = zip(tags.flat, values.astype(np.float32).flat, strict=True)
    return [{"tag": tag, "simple_value": value} for tag, value in pairs]


@functools.cache
def _bucket_limits() -> np.ndarray:
    """Limits that grow by a tenth, on both sides of zero."""
    limits = [1e-12]
    while limits[-1] * 1.1 < 1e20:
        limits.append(limits[-1] * 1.1)
    positive = np.array([*limits, sys.float_info.max])
    return np.concatenate([-positive[::-1], [0], positive])


@_summary_op(
    "HistogramSummary", "tag: string, values: T", T=Attr("type", dtypes.float32, dtypes.REALS)
)
def histogram_values(tag: np.ndarray, values: np.ndarray) -> Values:
    """The distribution of all elements."""
    name, x, limits = scalar(tag, "tag"), values.astype(np.float64).ravel(), _bucket_limits()
    if not np.isfinite(x).all():
        fault = "Nan" if np.isnan(x).any() else "Infinity"
        raise ValueError(f"{fault} in summary histogram for: {shown(name)}.")
    counts = np.bincount(np.searchsorted(limits[:-1], x, "right"), minlength=len(limits))
    kept = (counts > 0) | np.append(counts[1:] > 0, True)  # A run of empty buckets becomes one.
    histogram = {
        "min": x.min(initial=limits[-1]),
        "max": x.max(initial=limits[0]),
        "num": x.size,
        "sum": x.sum(),
        "sum_squares": np.square(x).sum(),
        "bucket_limit": limits[kept].tolist(),
        "bucket": counts[kept].tolist(),
    }
    return [{"tag": name, "histo": histogram}]


def _png(pixels: np.ndarray) -> bytes:
    """A plain PNG file, so that logging needs no imaging library."""

    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = pixels.shape
    header = struct.pack(">IIBB3x", width, height, 8, {1: 0, 3: 2, 4: 6}[channels])
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # Each starts with "no filter".
    parts = b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def _stretched(image: np.ndarray, bad_color: np.ndarray) -> np.ndarray:
    """Floats as bytes: the largest becomes 255, and zero becomes 0, or 128 if some are negative."""
    image = image.astype(np.float32)
    finite = np.isfinite(image).all(-1, keepdims=True)
    good = np.where(finite, image, 0)
    span, offset = (127, 128) if good.min() < 0 else (255, 0)
    largest = np.abs(good).max()
    scaled = good * (0 if largest < 1e-6 else span / largest) + offset
    return np.where(finite, scaled.astype(np.uint8), bad_color[: image.shape[-1]])


def _tags(tag: np.ndarray, kind: bytes, limit: int) -> list[bytes]:
    if limit < 1:
        raise ValueError(f"at least 1 output must be allowed, got {limit}.")
    name = scalar(tag, "tag") + b"/" + kind
    return [name] if limit == 1 else [b"%s/%d" % (name, i) for i in range(limit)]


@_summary_op(
    "ImageSummary",
    "tag: string, tensor: T",
    max_images=3,
    T=Attr("type", dtypes.float32, PIXELS),
    bad_color=Attr("tensor", np.array([255, 0, 0, 255], np.uint8)),
)
def image_values(
    tag: np.ndarray, images: np.ndarray, *, max_images: int, bad_color: np.ndarray
) -> Values:
    """The first images of a batch, as PNG files."""
    if images.ndim != 4 or images.shape[3] not in (1, 3, 4) or 0 in images.shape[1:]:
        raise ValueError(f"images must be [batch, height, width, 1, 3 or 4], got {images.shape}.")
    sizes = dict(zip(("height", "width", "colorspace"), images.shape[1:], strict=True))
    values = []
    for name, image in zip(_tags(tag, b"image", max_images), images, strict=False):
        pixels = image if image.dtype == np.uint8 else _stretched(image, bad_color)
        values.append({"tag": name, "image": {**sizes, "encoded_image_string": _png(pixels)}})
    return values


@_summary_op("AudioSummaryV2", "tag: string, tensor: float32, sample_rate: float32", max_outputs=3)
def audio_values(tag: np.ndarray, clips: np.ndarray, rate: Any, *, max_outputs: int) -> Values:
    """The first clips of a batch, as WAV files."""
    if clips.ndim not in (2, 3):
        raise ValueError(f"audio must be [batch, frames] or with channels, got {clips.shape}.")
    clips, rate = np.atleast_3d(clips), scalar(rate, "sample_rate")
    common = {
        "sample_rate": rate,
        "length_frames": clips.shape[1],
        "num_channels": clips.shape[2],
        "content_type": "audio/wav",
    }
    return [
        {"tag": name, "audio": {**common, "encoded_audio_string": wav_bytes(clip, round(rate))}}
        for name, clip in zip(_tags(tag, b"audio", max_outputs), clips, strict=False)
    ]


@_summary_op("TensorSummaryV2", "tag: string, tensor: T, serialized_summary_metadata: string")
def tensor_values(tag: np.ndarray, x: np.ndarray, metadata: np.ndarray, *, T: DType) -> Values:
    """Any tensor, with metadata that tells TensorBoard how to show it."""
    described = parsed(protos.SummaryMetadata, scalar(metadata, "the metadata"))
    return [{"tag": scalar(tag, "tag"), "tensor": tensor_message(x, T), "metadata": described}]


@_summary_op(
    "TensorSummary", "tensor: T", description="", labels=Attr("list(string)", ()), display_name=""
)
def _old_tensor_values(x: np.ndarray, *, T: DType, origin: Origin | None) -> Values:
    return [
        {"node_name": origin.name if origin else "TensorSummary", "tensor": tensor_message(x, T)}
    ]


@_summary_op("MergeSummary", "inputs: N * string")
def _merged_values(inputs: list[np.ndarray]) -> list[Any]:
    values = [v for x in inputs for data in x.flat for v in parsed(protos.Summary, data).value]
    seen = set()
    for tag in filter(None, (value.tag for value in values)):
        if tag in seen:
            raise ValueError(f"Duplicate tag {tag!r} found in summary inputs.")
        seen.add(tag)
    return values
