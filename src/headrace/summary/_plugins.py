"""Summaries in the forms that TensorBoard's dashboards expect.

Each returns whether it was written, and computes nothing if it is not.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.formats import protos
from headrace.summary._writing import summary_scope, write

__all__ = ["audio", "histogram", "image", "scalar", "text"]

_WAV = b"\x10\x0b"  # The audio dashboard's settings, with field 2, the encoding, set to WAV.


@functools.lru_cache(256)
def plugin_metadata(plugin: str, description: str | None = None) -> bytes:
    """A serialized SummaryMetadata that sends a summary to a dashboard."""
    data = {"plugin_name": plugin, "content": _WAV if plugin == "audio" else b""}
    metadata = protos.SummaryMetadata(plugin_data=data, summary_description=description)
    return metadata.SerializeToString()


def _log(plugin: str, name: str, value: Callable[[], Any], step: Any, description: Any) -> Any:
    with summary_scope(name, f"{plugin.removesuffix('s')}_summary") as (tag, _):
        return write(tag, value, step, plugin_metadata(plugin, description))


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Any:
    """Log a number."""
    data = convert_to_tensor(data)
    if data.shape.rank:
        raise ValueError(f"The summary {name!r} must be a scalar, got shape {data.shape}.")
    return _log("scalars", name, lambda: tf.cast(data, dtypes.float32), step, description)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Any:
    """Log Markdown text, or a vector or table of it."""
    data = convert_to_tensor(data)
    if data.dtype is not dtypes.string:
        raise TypeError(f"The summary {name!r} must be of strings, got {data.dtype.name}.")
    return _log("text", name, lambda: data, step, description)


def _buckets(data: Any, count: Any) -> Any:
    """A row of left edge, right edge and count for each of `count` equal buckets."""
    x = tf.cast(tf.reshape(data, [-1]), dtypes.float64)
    count, is_empty = tf.maximum(tf.cast(count, dtypes.int32), 0), tf.equal(tf.size(x), 0)
    low, high = (
        tf.where(is_empty, tf.zeros([], x.dtype), f(x)) for f in (tf.reduce_min, tf.reduce_max)
    )
    width, last = (high - low) / tf.cast(count, x.dtype), tf.cast(count - 1, x.dtype)
    # If all values are equal, every bucket has no width and the last one holds them.
    places = tf.where(width > 0, tf.floor((x - low) / width), last)
    places = tf.cast(tf.where(places < last, places, last), dtypes.int32)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(x), places, count)
    edges = tf.concat([low + width * tf.cast(tf.range(count), x.dtype), [high]], 0)
    return tf.stack([edges[:-1], edges[1:], counts], 1)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Any:
    """Log the distribution of a tensor's elements, in `buckets` equal parts (30 by default)."""
    count = 30 if buckets is None else buckets
    return _log("histograms", name, lambda: _buckets(data, count), step, description)


def _first(data: Any, count: Any, rank: int, name: str) -> Any:
    data = convert_to_tensor(data)
    if data.shape.rank not in (None, rank):
        raise ValueError(f"The summary {name!r} needs a batch of rank {rank}, got {data.shape}.")
    tf.debugging.assert_non_negative(count, message="max_outputs must not be negative")
    return data[:count]


def image(
    name: str, data: Any, step: Any = None, max_outputs: Any = 3, description: str | None = None
) -> Any:
    """Log the first of [batch, height, width, channels] images. Floats are clipped to 0 to 1."""

    def files() -> Any:
        images = _first(data, max_outputs, 4, name)
        if images.dtype.is_floating:
            images = tf.clip_by_value(tf.cast(images, dtypes.float32) * 255.5, 0, 255)
        elif images.dtype is not dtypes.uint8:
            images = tf.maximum(images // ((images.dtype.max + 1) // 256 or 1), 0)
        encoded = raw.EncodePng(tf.cast(images, dtypes.uint8))
        return tf.concat([tf.as_string(tf.shape(images)[2:0:-1]), encoded], 0)

    return _log("images", name, files, step, description)


def audio(
    name: str, data: Any, sample_rate: Any, step: Any = None, max_outputs: Any = 3,
    encoding: str | None = None, description: str | None = None,
) -> Any:  # fmt: skip
    """Log the first of [batch, frames, channels] clips with values from -1 to 1."""
    if encoding not in (None, "wav"):
        raise ValueError(f"Unknown encoding {encoding!r}. The only one is 'wav'.")

    def files() -> Any:
        clips = tf.cast(_first(data, max_outputs, 3, name), dtypes.float32)
        encoded = tf.map_fn(
            lambda x: raw.EncodeWav(x, sample_rate), clips, fn_output_signature=tf.string
        )
        return tf.stack([encoded, tf.fill(tf.shape(encoded), "")], 1)  # Each has an empty label.

    return _log("audio", name, files, step, description)
