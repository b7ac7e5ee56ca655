"""Writes the values of summary nodes to an event file."""

from __future__ import annotations

import threading
import time
import warnings
from typing import Any, ClassVar

import headrace as tf
from headrace._engine.formats import protos
from headrace._engine.formats.event_files import EventFile

__all__ = [
    "Event", "FileWriter", "FileWriterCache", "SessionLog", "Summary", "SummaryDescription",
    "TaggedRunMetadata",
]  # fmt: skip

Event, SessionLog, TaggedRunMetadata = protos.Event, protos.SessionLog, protos.TaggedRunMetadata
Summary, SummaryDescription = protos.Summary, protos.SummaryDescription


def _serialized(message: Any) -> bytes:
    """The bytes of a message, which may be of TensorBoard's own classes."""
    return message if isinstance(message, bytes) else message.SerializeToString()


class FileWriter:
    """Writes a new event file in `logdir`.

    Each event reaches the file at once, so `max_queue` and `flush_secs` make no difference. The
    file is this writer's own, with or without a `session`.
    """

    def __init__(
        self, logdir: Any, graph: Any = None, max_queue: int = 10, flush_secs: float = 120,
        graph_def: Any = None, filename_suffix: str | None = None, session: Any = None,
    ) -> None:  # fmt: skip
        if tf.executing_eagerly():
            raise RuntimeError(
                "v1.summary.FileWriter is not compatible with eager execution. Use "
                "tf.summary.create_file_writer, or make it inside `with tf.Graph().as_default():`."
            )
        self._logdir, self._suffix = str(logdir), filename_suffix or ""
        self._file: EventFile | None = EventFile(logdir, self._suffix)
        self._run_tags: set[str] = set()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        """The folder of the event file."""
        return self._logdir

    def add_event(self, event: Any) -> None:
        """Write an Event message."""
        if self._file is None:
            warnings.warn("This FileWriter is closed. Call reopen() to use it.", stacklevel=2)
        else:
            self._file.write(event)

    def _add(self, step: Any, **content: Any) -> None:
        step = None if step is None else int(step)
        self.add_event(Event(wall_time=time.time(), step=step, **content))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """Write a Summary message, or the value of a summary node."""
        if tf.is_tensor(summary):
            raise TypeError("add_summary takes the value of a summary. Pass sess.run(summary).")
        self._add(global_step, summary=Summary.FromString(_serialized(summary)))

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        """Write a Graph or GraphDef."""
        if graph is not None and graph_def is not None:
            raise ValueError("Pass only one of graph and graph_def.")
        given = graph_def if graph is None else graph
        message = given.as_graph_def(add_shapes=True) if isinstance(given, tf.Graph) else given
        if not isinstance(message, protos.GraphDef):
            raise TypeError(f"The graph must be a Graph or a GraphDef, got {type(given)}.")
        self._add(global_step, graph_def=message.SerializeToString())

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        """Write a MetaGraphDef."""
        if not isinstance(meta_graph_def, protos.MetaGraphDef):
            raise TypeError(f"Expected a MetaGraphDef, got {type(meta_graph_def)}.")
        self._add(global_step, meta_graph_def=meta_graph_def.SerializeToString())

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        """Write the RunMetadata of one run, under a tag of its own."""
        if tag in self._run_tags:
            raise ValueError(f"The tag {tag!r} was already used for run metadata.")
        self._run_tags.add(tag)
        tagged = TaggedRunMetadata(tag=tag, run_metadata=_serialized(run_metadata))
        self._add(global_step, tagged_run_metadata=tagged)

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        """Write a SessionLog message."""
        self._add(global_step, session_log=SessionLog.FromString(_serialized(session_log)))

    def flush(self) -> None:
        """Nothing to do: readers already see every event."""

    def close(self) -> None:
        """Close the file."""
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def reopen(self) -> None:
        """Go on in a new file after `close`."""
        self._file = self._file or EventFile(self._logdir, self._suffix)

    def __enter__(self) -> FileWriter:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileWriterCache:
    """One FileWriter for each folder."""

    _writers: ClassVar[dict[Any, FileWriter]] = {}
    _lock = threading.RLock()

    @classmethod
    def get(cls, logdir: Any) -> FileWriter:
        """The folder's writer. A new one starts with the default graph."""
        with cls._lock:
            if logdir not in cls._writers:
                cls._writers[logdir] = FileWriter(logdir, tf.compat.v1.get_default_graph())
            return cls._writers[logdir]

    @classmethod
    def clear(cls) -> None:
        """Close and forget all writers."""
        with cls._lock:
            while cls._writers:
                cls._writers.popitem()[1].close()
