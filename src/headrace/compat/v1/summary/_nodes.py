"""Nodes whose value is a serialized Summary.

In TensorFlow 2, with a default writer and a step, they log through `tf.summary` instead.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.state import executing_eagerly_outside_functions
from headrace._engine.formats import protos
from headrace.compat.v1._graphs import GraphKeys, add_to_collection, get_collection
from headrace.compat.v1.train._global_step import get_global_step
from headrace.summary import _writing
from headrace.summary._plugins import plugin_metadata

__all__ = [
    "all_v2_summary_ops", "audio", "get_summary_description", "histogram", "image", "initialize",
    "merge", "merge_all", "scalar", "tensor_summary", "text",
]  # fmt: skip


def _cleaned(name: str) -> str:
    return re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


def _forwarded(function: str, name: str, family: Any, *data: Any, **options: Any) -> bool:
    """Log through the `tf.summary` function of this name, if there is a writer and a step."""
    if not executing_eagerly_outside_functions() or _writing.default_writer() is None:
        return False
    step = _writing.get_step()
    step = get_global_step() if step is None else step
    if step is not None:
        if function == "audio" and convert_to_tensor(data[0]).shape.rank == 2:
            data = tf.expand_dims(data[0], 2), *data[1:]
        tag = name if family is None else f"{family}/{family}/{name}"
        getattr(tf.summary, function)(tag, *data, step=step, **options)
    return step is not None


def _summary(make: Callable[[str, str], Any], name: str, collections: Any, family: Any) -> Any:
    """Make a node from its tag and its name, and collect it."""
    prefix = "" if family is None else _cleaned(family) + "/"
    with tf.name_scope(prefix + _cleaned(name).rstrip("/")) as scope:
        node = make(
            prefix + scope.rstrip("/"), scope
        )  # The family leads, for TensorBoard to group by.
    collections = [GraphKeys.SUMMARIES] if collections is None else collections
    for key in () if tf.executing_eagerly() else collections:
        add_to_collection(key, node)
    return node


def scalar(name: str, tensor: Any, collections: Any = None, family: str | None = None) -> Any:
    """A summary of one number."""
    if _forwarded("scalar", name, family, tensor):
        return tf.constant("")
    return _summary(
        lambda tag, at: raw.ScalarSummary(tag, tensor, name=at), name, collections, family
    )


def histogram(name: str, values: Any, collections: Any = None, family: str | None = None) -> Any:
    """A summary of the distribution of a tensor's elements."""
    if _forwarded("histogram", name, family, values):
        return tf.constant("")
    return _summary(
        lambda tag, at: raw.HistogramSummary(tag, values, name=at), name, collections, family
    )


def image(
    name: str, tensor: Any, max_outputs: int = 3, collections: Any = None, family: str | None = None
) -> Any:
    """A summary of the first of [batch, height, width, channels] images. Floats are rescaled."""
    if _forwarded("image", name, family, tensor, max_outputs=max_outputs):
        return tf.constant("")

    def make(tag: str, scope: str) -> Any:
        return raw.ImageSummary(tag, tensor, max_images=max_outputs, name=scope)

    return _summary(make, name, collections, family)


def audio(
    name: str, tensor: Any, sample_rate: Any, max_outputs: int = 3, collections: Any = None,
    family: str | None = None,
) -> Any:  # fmt: skip
    """A summary of the first of [batch, frames] or [batch, frames, channels] clips."""
    if _forwarded("audio", name, family, tensor, sample_rate, max_outputs=max_outputs):
        return tf.constant("")

    def make(tag: str, scope: str) -> Any:
        return raw.AudioSummaryV2(tag, tensor, sample_rate, max_outputs=max_outputs, name=scope)

    return _summary(make, name, collections, family)


def tensor_summary(
    name: str, tensor: Any, summary_description: str | None = None, collections: Any = None,
    summary_metadata: Any = None, family: str | None = None, display_name: str | None = None,
) -> Any:  # fmt: skip
    """A summary of any tensor."""
    metadata = protos.SummaryMetadata.FromString(
        b"" if summary_metadata is None else summary_metadata.SerializeToString()
    )
    metadata.summary_description = summary_description or metadata.summary_description
    metadata.display_name = display_name or metadata.display_name

    def make(tag: str, scope: str) -> Any:
        return raw.TensorSummaryV2(tag, tensor, metadata.SerializeToString(), name=scope)

    return _summary(make, name, collections, family)


def text(name: str, tensor: Any, collections: Any = None) -> Any:
    """A summary of Markdown text, or of a vector or table of it."""
    if _forwarded("text", name, None, tensor):
        return tf.constant("")
    if tensor.dtype != dtypes.string:
        raise ValueError(f"The summary {name!r} must be of strings, got {tensor.dtype.name}.")
    metadata = protos.SummaryMetadata.FromString(plugin_metadata("text"))
    return tensor_summary(name, tensor, collections=collections, summary_metadata=metadata)


def _check_graph_mode() -> None:
    if tf.executing_eagerly():
        raise RuntimeError("Merging summaries needs a graph. Eagerly, use tf.summary instead.")


def merge(inputs: Any, collections: Any = None, name: str | None = None) -> Any:
    """One summary with the values of several."""
    _check_graph_mode()
    with tf.name_scope(_cleaned(name or "Merge")):
        node = raw.MergeSummary(inputs, name=name and _cleaned(name))
    for key in collections or ():
        add_to_collection(key, node)
    return node


def merge_all(key: str = GraphKeys.SUMMARIES, scope: Any = None, name: str | None = None) -> Any:
    """One summary with the values of all in a collection, or None if there are none."""
    _check_graph_mode()
    summaries = get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


def get_summary_description(node_def: Any) -> Any:
    """The SummaryDescription of a TensorSummary node."""
    from google.protobuf import json_format

    if node_def.op != "TensorSummary":
        raise ValueError(f"Expected a TensorSummary node, got {node_def.op}.")
    return json_format.Parse(node_def.attr["description"].s, protos.SummaryDescription())


def all_v2_summary_ops() -> list[Any] | None:
    """The nodes of the default graph that `tf.summary` functions made, or None if eager."""
    return None if tf.executing_eagerly() else get_collection(_writing.WRITES)


def initialize(graph: Any = None, session: Any = None) -> None:
    """Open the files of the graph's `tf.summary` writers in a Session, and log `graph` if given."""
    if tf.executing_eagerly():
        return
    session, writer = session or tf.compat.v1.get_default_session(), _writing.default_writer()
    if writer is None:
        raise RuntimeError("No default summary writer was found.")
    if session is None:
        raise ValueError("Pass a session, or make one the default.")
    session.run(get_collection(_writing.INITIALIZERS))
    if graph is not None:
        data = (graph.as_graph_def() if isinstance(graph, tf.Graph) else graph).SerializeToString()
        session.run(raw.WriteGraphSummary(writer._resource_handle, 0, data))
