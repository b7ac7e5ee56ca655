"""The executors that fused nodes name, and the op that calls them."""

from __future__ import annotations

import functools
import json
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from headrace._engine.backends.onnx import models, runtime
from headrace._engine.core import errors
from headrace._engine.core.file_access import check_file_access
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.hooks import Runner
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.resources import eager_store
from headrace._engine.formats import protos
from headrace._engine.formats.message_files import parse_message
from headrace.offload._graphs import find_tensor, imported, specialized

INFO = "serialized_remote_fused_graph_execute_info"
_MAX_COMPILED_SHAPES = 16
_MAX_SIZES = 16  # A longer integer input is data, and no list of sizes or axes.
_NAMES_A_FILE = re.compile("path|dir|file|lib|config", re.IGNORECASE)


class Executor(Protocol):
    """Runs subgraphs somewhere else. `options` are those given to `fuse`, as text."""

    def refusal(self, node: Operation, used_ports: Sequence[int]) -> str | None:
        """Why it cannot run a node that has these static shapes and values. None if it can."""

    def compile(self, function: Function, options: Mapping[str, str]) -> Runner:
        """A callable from arrays to arrays, for a function whose shapes are all fixed."""


class _OnnxRuntime:
    """The option `provider` chooses the execution provider, which gets the other options."""

    refusal = staticmethod(models.refusal)

    def compile(self, function: Function, options: Mapping[str, str]) -> Runner:
        rest = dict(options)
        return runtime.compile_function(function, rest.pop("provider", "CPU"), rest)


_executors: dict[str, Executor] = {"onnxruntime": _OnnxRuntime()}


def register_executor(name: str, executor: Executor) -> None:
    """Make an executor available to `fuse`, and to the fused nodes that name it."""
    if name in _executors:
        raise ValueError(f"An executor named {name!r} is already registered.")
    _executors[name] = executor


def find_executor(name: str) -> Executor:
    """The executor of a name."""
    if name not in _executors:
        raise errors.NotFoundError.of(
            f"There is no executor named {name!r}, only {sorted(_executors)}. "
            "Add one with headrace.offload.register_executor."
        )
    return _executors[name]


def paths_among(options: Mapping[str, str]) -> list[str]:
    """The options that may make an executor load or write a file."""
    return [
        value
        for key, value in options.items()
        if _NAMES_A_FILE.search(key) or re.search(r"[/\\]", value)
    ]


class _Remote:
    """The subgraph of one fused node, compiled once for each combination of input shapes."""

    def __init__(self, serialized: str, origin: Origin | None) -> None:
        data = serialized.encode("utf-8", "surrogateescape")
        info = parse_message(protos.RemoteFusedGraphExecuteInfo, data, "the fused node's subgraph")
        self._executor = find_executor(info.executor_name)
        self._options = {
            str(k): str(v)
            for k, v in dict(json.loads(info.serialized_executor_parameters or "{}")).items()
        }
        for path in paths_among(
            self._options
        ):  # Such a file may be code, so reading is not enough.
            check_file_access(path, origin, writing=True)
        graph = imported(info.remote_graph, origin and origin.source)
        sides = info.graph_input_node_name, info.graph_output_node_name
        inputs, outputs = ([find_tensor(graph, name) for name in side] for side in sides)
        self._function = Function("remote", graph, inputs, outputs)
        self._fixed: tuple[int, ...] = ()
        self._compiled: dict[Any, Runner] = {}
        self._lock = threading.Lock()

    def _key(self, arrays: Sequence[np.ndarray]) -> Any:
        return *[array.shape for array in arrays], *[arrays[i].tobytes() for i in self._fixed]

    def _compile(self, arrays: Sequence[np.ndarray]) -> Runner:
        function = specialized(self._function, arrays, self._fixed)
        if not self._fixed and any(self._executor.refusal(node, ()) for node in function.nodes):
            # Sizes and axes that the host works out become part of what is compiled.
            self._fixed = tuple(
                i for i, x in enumerate(arrays) if x.dtype.kind == "i" and x.size <= _MAX_SIZES
            )
            function = specialized(self._function, arrays, self._fixed)
        return self._executor.compile(function, self._options)

    def __call__(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        with self._lock:
            run = self._compiled.get(self._key(arrays))
            if run is None:
                if len(self._compiled) >= _MAX_COMPILED_SHAPES:
                    del self._compiled[next(iter(self._compiled))]
                run = self._compile(arrays)
                self._compiled[self._key(arrays)] = run
        return run(arrays)


# READS keeps the compiler from running it on the host's behalf, to fold it.
execute = define_op(
    "RemoteFusedGraphExecute",
    "inputs: *Tinputs -> outputs: *Toutputs",
    Effect.READS,
    serialized_remote_fused_graph_execute_info=str,
)


@execute.kernel
def _execute_kernel(inputs: list[np.ndarray], *, origin: Origin | None, **attrs: Any) -> Any:
    create = functools.partial(_Remote, attrs[INFO], origin)
    return eager_store.get(origin or (_Remote, attrs[INFO]), create)(inputs)
