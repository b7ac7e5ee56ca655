"""Summary writers, and the state that decides whether and where a summary is written."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import init_scope, name_scope, op_scope
from headrace._engine.core.state import outermost_graph, override, state
from headrace._engine.tracking.resources import TrackableResource

__all__ = [
    "SummaryWriter", "create_file_writer", "create_noop_writer", "flush", "record_if",
    "should_record_summaries", "write",
]  # fmt: skip

WRITES, INITIALIZERS = "_SUMMARY_V2", "_SUMMARY_WRITER_V2"  # The collections of a graph.


def default_writer() -> Any:
    """This thread's writer, or None. It is kept in `state`, which replicas inherit."""
    return getattr(state, "summary_writer", None)


class SummaryWriter:
    """Where summaries go. This base class drops them."""

    def set_as_default(self, step: Any = None) -> None:
        """Write this thread's summaries here from now on, at `step` unless they give one."""

    def as_default(self, step: Any = None) -> contextlib.AbstractContextManager[Any]:
        """Write the summaries of a `with` block here, at `step` unless they give one."""
        return contextlib.nullcontext()

    def init(self) -> Any:
        """Open the file. In a graph, return the node that does."""

    def flush(self) -> Any:
        """Let readers see all summaries written so far."""

    def close(self) -> Any:
        """Close the file."""


class _FileWriter(SummaryWriter):
    def __init__(self, logdir: Any, options: tuple[Any, ...], name: str | None) -> None:
        self._logdir, self._options, self._is_closed = logdir, options, False
        self._name = name or f"writer_{os.urandom(8).hex()}"
        with init_scope():
            self._resource_handle: Any = self._create_resource()
            self._init_op = self._initialize()
            if self._init_op is not None:
                self._init_op.graph.add_to_collection(INITIALIZERS, self._init_op)

    def _create_resource(self) -> Any:
        # A node's writer is found again by its name. An eager one lives as long as its handle.
        return raw.SummaryWriter(shared_name="" if state.graph is None else self._name)

    def _initialize(self) -> Any:
        return raw.CreateSummaryFileWriter(self._resource_handle, self._logdir, *self._options)

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("SummaryWriter is already closed.")

    def set_as_default(self, step: Any = None) -> None:
        self._check_open()
        vars(state).update(summary_writer=self, summary_step=get_step() if step is None else step)

    @contextlib.contextmanager
    def as_default(self, step: Any = None) -> Iterator[SummaryWriter]:
        self._check_open()
        with override(
            state, summary_writer=self, **({} if step is None else {"summary_step": step})
        ):
            yield self

    def init(self) -> Any:
        self._check_open()
        return self._init_op

    def flush(self) -> Any:
        return None if self._is_closed else raw.FlushSummaryWriter(self._resource_handle)

    def close(self) -> Any:
        if self._is_closed:
            return None
        node = raw.CloseSummaryWriter(self._resource_handle)
        self._is_closed = node is None
        return node


class _TrackedFileWriter(_FileWriter, TrackableResource):
    """A writer that a SavedModel opens again when it is loaded."""


def create_file_writer(
    logdir: Any, max_queue: Any = None, flush_millis: Any = None, filename_suffix: Any = None,
    name: str | None = None, experimental_trackable: bool = False, experimental_mesh: Any = None,
) -> SummaryWriter:  # fmt: skip
    """A writer for a new event file in `logdir`.

    Each summary reaches the file at once, so `max_queue` and `flush_millis` make no difference.
    """
    if logdir is None:
        raise ValueError("Argument `logdir` cannot be None.")
    if experimental_mesh is not None:
        raise NotImplementedError("experimental_mesh needs DTensor, which headrace lacks.")
    logdir = os.fspath(logdir) if isinstance(logdir, os.PathLike) else logdir
    options = (
        10 if max_queue is None else max_queue,
        120_000 if flush_millis is None else flush_millis,
        ".v2" if filename_suffix is None else filename_suffix,
    )
    with op_scope(name, "create_file_writer"):
        return (_TrackedFileWriter if experimental_trackable else _FileWriter)(
            logdir, options, name
        )


def create_noop_writer() -> SummaryWriter:
    """A writer that does nothing."""
    return SummaryWriter()


def flush(writer: SummaryWriter | None = None, name: str | None = None) -> Any:
    """Flush a writer, or else the default one."""
    writer = default_writer() if writer is None else writer
    if not isinstance(writer, SummaryWriter | None):
        raise ValueError(f"Invalid argument to flush(): {writer!r}")
    with op_scope(name, "flush"):
        return raw.NoOp() if writer is None else writer.flush()


def get_step() -> Any:
    """The step of this thread's summaries that give none."""
    return getattr(state, "summary_step", None)


def set_step(step: Any) -> None:
    """Set the step of this thread's summaries that give none. A variable is read each time."""
    vars(state)["summary_step"] = step


def record_if(condition: Any) -> contextlib.AbstractContextManager[None]:
    """Write the summaries of a `with` block only if a flag, or a function that gives one, holds."""
    return override(state, summary_condition=condition)


def _is_recording() -> Any:
    if default_writer() is None:
        return False
    # Replicas all run the same code, and one copy of its summaries is enough.
    replica = tf.distribute.get_replica_context() if state.trace_context else None
    if replica is not None and replica.index:
        return False
    condition = getattr(state, "summary_condition", True)
    condition = condition() if callable(condition) else condition
    if replica is not None and replica.strategy.extended._in_program():
        return tf.logical_and(condition, tf.equal(replica.replica_id_in_sync_group, 0))
    return condition


def should_record_summaries() -> Any:
    """Whether a summary would be written now, as a tensor."""
    return convert_to_tensor(_is_recording())


def record(write_at: Callable[[Any, Any], Any], step: Any, name: str | None, default: str) -> Any:
    """Call `write_at(handle, step)` if summaries are being recorded. Returns whether they are."""

    def written() -> Any:
        at = get_step() if step is None else step
        if at is None:
            raise ValueError(
                "No step set. Pass `step`, or give a default to writer.as_default(step=...) or "
                "tf.summary.experimental.set_step."
            )
        at = convert_to_tensor(at, dtype_hint=dtypes.int64)
        at = tf.cast(at, dtypes.int64) if at.dtype.is_integer else at
        node = write_at(default_writer()._resource_handle, at)
        with tf.control_dependencies([] if node is None else [node]):
            return tf.identity(True)

    with op_scope(name, default):
        condition = _is_recording()
        known = tf.get_static_value(condition) if isinstance(condition, tf.Tensor) else condition
        if known is None or isinstance(known, tf.Variable):
            result = tf.cond(condition, written, lambda: tf.constant(False), name="summary_cond")
        else:
            result = written() if known else tf.constant(False)
    if (graph := outermost_graph()) is not None and graph is state.graph and default_writer():
        graph.add_to_collection(WRITES, result)
    return result


def write(
    tag: Any, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None
) -> Any:
    """Log a tensor, or what a function gives. `metadata` tells TensorBoard how to show it."""

    def write_at(handle: Any, at: Any) -> Any:
        data = metadata.SerializeToString() if hasattr(metadata, "SerializeToString") else metadata
        value = tensor() if callable(tensor) else tensor
        return raw.WriteSummary(handle, at, value, tag, b"" if data is None else data)

    return record(write_at, step, name, "write_summary")


def write_raw_pb(tensor: Any, step: Any = None, name: str | None = None) -> Any:
    """Log serialized Summary messages."""
    return record(
        lambda *where: raw.WriteRawProtoSummary(*where, tensor), step, name, "write_raw_pb"
    )


@contextlib.contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """Open a name scope for the ops of a summary, and give its tag and that scope."""
    name, outer = name or default_name, tf.get_current_name_scope()
    with name_scope(
        re.sub(r"[^-/\w.]", "", name, flags=re.ASCII).strip("/_-") or default_name
    ) as scope:
        yield f"{outer}/{name}" if outer else name, scope
