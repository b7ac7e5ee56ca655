"""Logs the graphs of the functions that are called for a while."""

from __future__ import annotations

import warnings
from typing import Any

import headrace as tf
from headrace._engine.core.state import state
from headrace._engine.formats import protos
from headrace.summary._writing import write

__all__ = ["trace_export", "trace_off", "trace_on"]


class _Trace:
    """A recorder that only notes which functions are called."""

    def __init__(self, wants_graphs: bool, is_profiling: bool) -> None:
        self.wants_graphs, self.is_profiling = wants_graphs, is_profiling
        self.graphs: dict[Any, None] = {}

    def function_called(self, function: Any) -> None:
        if state.graph is None:
            self.graphs[function.graph] = None

    def record(self, *call: Any) -> None:
        pass

    def variable_accessed(self, variable: Any) -> None:
        pass


_open: list[_Trace] = []


def trace_on(graph: bool = True, profiler: bool = False, profiler_outdir: Any = None) -> None:
    """Start noting the graphs of this thread's function calls, and maybe profiling."""
    if _open or not tf.executing_eagerly():
        warnings.warn("A trace starts eagerly, and only one at a time.", stacklevel=2)
        return
    if profiler and profiler_outdir is None:
        warnings.warn("Not profiling, since profiler_outdir was not given.", stacklevel=2)
    trace: Any = _Trace(graph, profiler and profiler_outdir is not None)
    if trace.is_profiling:
        tf.profiler.experimental.start(profiler_outdir)
    _open.append(trace)
    state.recorders += (trace,) if graph else ()


def trace_off() -> None:
    """End the trace without logging its graphs."""
    if _open:
        trace = _open.pop()
        state.recorders = tuple(each for each in state.recorders if each is not trace)
        if trace.is_profiling:
            tf.profiler.experimental.stop()


def trace_export(name: str, step: Any = None, profiler_outdir: Any = None) -> None:
    """End the trace, and log its graphs. A profile goes where `trace_on` was told."""
    if not _open:
        raise ValueError("Must enable trace before export through tf.summary.trace_on.")
    if profiler_outdir is not None:
        warnings.warn("Pass profiler_outdir to trace_on instead.", stacklevel=2)
    trace = _open[0]
    trace_off()
    if trace.wants_graphs:
        graphs = [{"pre_optimization_graph": graph.as_graph_def()} for graph in trace.graphs]
        plugin = {"plugin_name": "graph_run_metadata_graph", "content": b"1"}
        data = protos.RunMetadata(function_graphs=graphs).SerializeToString()
        write(name, data, step, protos.SummaryMetadata(plugin_data=plugin))
