"""TF_Session, its options and its devices."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Sequence
from typing import Any

from headrace._capi.graphs import CGraph
from headrace._capi.values import CTensor, Out, Port, from_array, tensors_at, to_array
from headrace._engine.backends.session import Session, refuse_timeout
from headrace._engine.core import errors
from headrace._engine.core.devices import HOST
from headrace._engine.core.file_access import note_passed
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import state
from headrace._engine.formats import protos

HOST_NAME = HOST.to_string()
_MAX_CACHED_RUNS = 256
_VARIABLE_READS = ("Variable", "VariableV2", "VarHandleOp", "ReadVariableOp")


@dataclasses.dataclass
class Options:
    """What a session or an eager context is made with."""

    target: str = ""
    config: Any = None


TF_NewSessionOptions = Options


def TF_SetTarget(options: Options, target: str) -> None:
    options.target = target


def TF_SetConfig(options: Options, data: bytes) -> None:
    options.config = protos.ConfigProto.FromString(data)


def TF_EnableXLACompilation(options: Options, enable: int) -> None:
    """A hint: every run is compiled."""


def _check_run_options(data: bytes) -> None:
    if data:
        refuse_timeout(protos.RunOptions.FromString(data).timeout_in_ms)


class _Run:
    """One combination of feeds, fetches and targets."""

    def __init__(self, graph: Any, feeds: Any, fetches: Any, targets: Any) -> None:
        if not fetches and not targets:
            raise ValueError("Must specify at least one target to fetch or execute.")
        if len(set(feeds)) != len(feeds):
            raise ValueError("A tensor is fed more than once.")
        if any(node is None or node.graph is not graph for node in targets):
            raise ValueError("A target is not in the session's graph.")
        inputs, outputs = tensors_at(feeds, graph), tensors_at(fetches, graph)
        self.function = Function("run", graph, inputs, outputs, targets)
        self.checked: list[Any] = [None] * len(inputs)  # The last dtype and shape of each feed.

    def arrays(self, values: Sequence[CTensor]) -> list[Any]:
        arrays = []
        for index, value in enumerate(values):
            array, dtype = to_array(value)
            if self.checked[index] != value[:2]:
                fed = self.function.inputs[index]
                shape = TensorShape.of(array.shape)
                if dtype is not fed.dtype or not fed.shape.is_compatible_with(shape):
                    raise ValueError(
                        f"Cannot feed {dtype.name} of shape {shape} for {fed.name}, "
                        f"which is {fed.dtype.name} of shape {fed.shape}."
                    )
                self.checked[index] = value[:2]
            arrays.append(array)
        return arrays


class CSession(Session):
    """A Session that takes and gives tensors in their C form."""

    def __init__(self, graph: CGraph, options: Options) -> None:
        super().__init__(options.target, graph, options.config)
        self._runs: dict[Any, _Run] = {}

    def prepared(self, feeds: Any, fetches: Any, targets: Any) -> _Run:
        if self._closed:
            raise errors.CancelledError.of("Session has been closed.")
        key = feeds, fetches, targets, self.graph.edits
        run = self._runs.get(key)
        if run is None:
            with self.graph._lock:
                if len(self._runs) >= _MAX_CACHED_RUNS:
                    del self._runs[next(iter(self._runs))]
                run = self._runs[key] = _Run(self.graph, feeds, fetches, targets)
        return run

    def execute(self, run: _Run, values: Sequence[CTensor], out: Out) -> None:
        function, arrays = run.function, run.arrays(values)
        note_passed(arrays)
        outer, state.store = state.store, self._store
        try:
            results = function.run(arrays)
        finally:
            state.store = outer
        for array, tensor in zip(results, function.outputs, strict=True):
            out.append(from_array(array, tensor.dtype))


TF_NewSession = CSession
TF_CloseSession = CSession.close


def TF_DeleteSession(session: CSession | None) -> None:
    if session is not None:
        session.close()


def TF_LoadSessionFromSavedModel(
    options: Options, run_options: bytes, folder: str, tags: Any, graph: CGraph, out: Out
) -> CSession:
    from headrace._engine.formats.saved_model import directory, loading_v1

    if graph.nodes:
        raise ValueError("A SavedModel must be loaded into an empty graph.")
    _check_run_options(run_options)
    if not directory.contains_saved_model(folder):
        raise errors.NotFoundError.of(f"There is no SavedModel in {folder!r}.")
    session = CSession(graph, options)
    try:
        meta_graph = loading_v1.load_into_session(session, tags, folder)
    except RuntimeError as error:
        if graph.nodes or type(error) is not RuntimeError:
            raise
        raise errors.NotFoundError.of(str(error)) from None  # No graph has these tags.
    graph.add_functions(meta_graph.graph_def.library)
    out.append(meta_graph.SerializeToString())
    return session


def TF_SessionRun(
    session: CSession,
    run_options: bytes,
    feeds: tuple[Port, ...],
    values: Sequence[CTensor],
    fetches: tuple[Port, ...],
    out: Out,
    targets: tuple[Operation, ...],
    metadata: Out,
) -> None:
    _check_run_options(run_options)
    session.execute(session.prepared(feeds, fetches, targets), values, out)


@dataclasses.dataclass
class _PartialRun:
    session: CSession
    feeds: set[Port]  # What has yet to be fed,
    wanted: set[Any]  # and the tensors and nodes that have yet to be asked for.
    values: dict[Port, CTensor] = dataclasses.field(default_factory=dict)
    effects: set[Operation] = dataclasses.field(default_factory=set)


_partial_runs: dict[str, _PartialRun] = {}
_serial = itertools.count()


def TF_SessionPRunSetup(
    session: CSession, feeds: Any, fetches: Any, targets: Any, handle: Out
) -> None:
    session.prepared(feeds, fetches, targets)
    handle.append(f"run {next(_serial)}")
    _partial_runs[handle[0]] = _PartialRun(session, set(feeds), {*fetches, *targets})


def TF_SessionPRun(
    session: CSession, handle: str, feeds: Any, values: Any, fetches: Any, out: Out, targets: Any
) -> None:
    """Each step computes from the feeds so far, which is exact unless an effect would repeat."""
    partial = _partial_runs.get(handle)
    if partial is None or partial.session is not session:
        raise ValueError("The handle does not come from TF_SessionPRunSetup on this session.")
    if not partial.feeds.issuperset(feeds) or not partial.wanted.issuperset(fetches + targets):
        raise ValueError("A feed, fetch or target was not set up, or has been used already.")
    known, missing = (
        partial.values | dict(zip(feeds, values, strict=True)),
        partial.feeds - {*feeds},
    )
    if fetches or targets:
        run = session.prepared(tuple(known), fetches, targets)
        nodes = run.function.nodes
        if any(node is source for source, _ in missing for node in nodes):
            raise ValueError("A fetch needs a tensor that has not been fed yet.")
        effects = {node for node in nodes if node.effect and node.type not in _VARIABLE_READS}
        if repeated := sorted(node.name for node in effects & partial.effects):
            raise NotImplementedError(f"Two steps of a partial run share stateful ops: {repeated}.")
        session.execute(run, list(known.values()), out)
        partial.effects |= effects
    partial.values, partial.feeds = known, missing
    partial.wanted -= {*fetches, *targets}


def TF_DeletePRunHandle(handle: str) -> None:
    _partial_runs.pop(handle, None)


def TF_SessionListDevices(owner: Any) -> list[tuple[str, str, int, int]]:
    """Each device's name, type, memory and incarnation."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    names = [d.name for d in owner.list_devices()] if isinstance(owner, Session) else [HOST_NAME]
    return [(name, "CPU", memory, os.getpid()) for name in names]


def _device_field(field: int) -> Any:
    def get(devices: list[Any], index: int) -> Any:
        if not 0 <= index < len(devices):
            raise ValueError(f"There is no device {index} among {len(devices)}.")
        return devices[index][field]

    return get


TF_DeviceListCount = len
TF_DeviceListName, TF_DeviceListType = map(_device_field, (0, 1))
TF_DeviceListMemoryBytes, TF_DeviceListIncarnation = map(_device_field, (2, 3))
