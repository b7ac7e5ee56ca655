"""The ops that write summaries to an event file, as TensorFlow 2 logs them."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.resources import box, current_store
from headrace._engine.formats import protos
from headrace._engine.formats.message_ops import summaries
from headrace._engine.formats.message_ops.tensors import parsed
from headrace._engine.ops._rules import scalar_shape
from headrace._engine.ops._strings import scalar
from headrace._engine.ops.files import permitted_path


class _Writer:
    """What a handle stands for: an event file, between its creation and its closing."""

    file: Any = None


def _file(handle: np.ndarray) -> Any:
    file = getattr(handle.item(), "file", None)
    if file is None:
        raise errors.NotFoundError.of(
            "the summary writer is closed, or was never opened. In a Session, run `writer.init()`."
        )
    return file


def _writer_op(op_type: str, inputs: str = "", **attrs: Any) -> OpDef:
    return define_op(
        op_type, f"writer: resource, {inputs} ->", Effect.WRITES, **attrs
    ).no_gradient()


handle = define_op(
    "SummaryWriter", "-> writer: resource", Effect.READS, shared_name="", container=""
).no_gradient()
handle.shape(scalar_shape)


@handle.kernel
def _handle_kernel(*, shared_name: str, container: str, origin: Origin | None) -> np.ndarray:
    key = (_Writer, container, shared_name) if shared_name else origin
    return box(_Writer() if key is None else current_store().get(key, _Writer))


create = _writer_op(
    "CreateSummaryFileWriter",
    "logdir: string, max_queue: int32, flush_millis: int32, filename_suffix: string",
)


@create.kernel
def _create_kernel(
    writer: Any, logdir: Any, max_queue: Any, millis: Any, suffix: Any, *, origin: Origin | None
) -> None:
    from headrace._engine.formats.event_files import EventFile

    if writer.item().file is None:
        folder = permitted_path(scalar(logdir, "logdir"), origin, writing=True)
        writer.item().file = EventFile(folder, os.fsdecode(scalar(suffix, "filename_suffix")))


_writer_op("FlushSummaryWriter").kernel(_file)  # Events are never held back.


@_writer_op("CloseSummaryWriter").kernel
def _close_kernel(writer: np.ndarray) -> None:
    _file(writer).close()
    writer.item().file = None


def _write(writer: np.ndarray, step: np.ndarray, values: Any) -> None:
    _file(writer).add(step=scalar(step, "step"), summary={"value": values})


@_writer_op("WriteSummary", "step: int64, tensor: T, tag: string, summary_metadata: string").kernel
def _write_kernel(writer: Any, step: Any, x: Any, tag: Any, metadata: Any, *, T: DType) -> None:
    (value,) = summaries.tensor_values(tag, x, metadata, T=T)
    _write(writer, step, [value if metadata.item() else value | {"metadata": None}])


@_writer_op("WriteRawProtoSummary", "step: int64, tensor: string").kernel
def _write_raw_kernel(writer: np.ndarray, step: np.ndarray, x: np.ndarray) -> None:
    _write(writer, step, [value for data in x.flat for value in parsed(protos.Summary, data).value])


@_writer_op("WriteGraphSummary", "step: int64, tensor: string").kernel
def _write_graph_kernel(writer: np.ndarray, step: np.ndarray, graph: np.ndarray) -> None:
    _file(writer).add(step=scalar(step, "step"), graph_def=scalar(graph, "the graph"))


@_writer_op("ImportEvent", "event: string").kernel
def _import_kernel(writer: np.ndarray, event: np.ndarray) -> None:
    _file(writer).write(parsed(protos.Event, scalar(event, "event")))


_TAGGED = "step: int64, tag: string"


@_writer_op("WriteScalarSummary", f"{_TAGGED}, value: T", T=dtypes.REALS).kernel
def _write_scalar_kernel(writer: np.ndarray, step: np.ndarray, *inputs: np.ndarray) -> None:
    _write(writer, step, summaries.scalar_values(*inputs))


_COUNTABLE = Attr("type", dtypes.float32, dtypes.REALS | {dtypes.bool})


@_writer_op("WriteHistogramSummary", f"{_TAGGED}, values: T", T=_COUNTABLE).kernel
def _write_histogram_kernel(writer: np.ndarray, step: np.ndarray, *inputs: np.ndarray) -> None:
    _write(writer, step, summaries.histogram_values(*inputs))


write_image = _writer_op(
    "WriteImageSummary",
    f"{_TAGGED}, tensor: T, bad_color: uint8",
    max_images=3,
    T=Attr("type", dtypes.float32, summaries.PIXELS),
)


@write_image.kernel
def _write_image_kernel(
    writer: Any, step: Any, tag: Any, images: Any, color: Any, *, max_images: int
) -> None:
    _write(
        writer, step, summaries.image_values(tag, images, max_images=max_images, bad_color=color)
    )


write_audio = _writer_op(
    "WriteAudioSummary", f"{_TAGGED}, tensor: float32, sample_rate: float32", max_outputs=3
)


@write_audio.kernel
def _write_audio_kernel(writer: Any, step: Any, *inputs: Any, max_outputs: int) -> None:
    _write(writer, step, summaries.audio_values(*inputs, max_outputs=max_outputs))
