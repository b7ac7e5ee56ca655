"""Runs parts of a graph, with a resource store of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.backends import placing
from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import string_array
from headrace._engine.core.devices import ACCELERATORS, HOST
from headrace._engine.core.file_access import note_passed
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Graph, Operation, default_sessions, get_default_graph
from headrace._engine.core.hooks import Runner
from headrace._engine.core.resources import ResourceStore
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import EagerTensor, SymbolicTensor, Tensor

_MAX_CACHED_CALLS = 256


class _Call(NamedTuple):
    """What a Session has worked out for one set of fetches and feeds."""

    function: Function
    run: Runner
    positions: list[Any]  # Per fetch: its index among the outputs, a slice of them, or None.
    keys: list[Any]  # Holding them keeps their ids from being reused.


def _flat_feeds(graph: Graph, feed_dict: Any) -> list[tuple[Any, Any]]:
    """Pairs of one tensor or name, and its value."""
    feeds = []
    for key, value in feed_dict.items():
        variable = graph.reference_variables.get(key) if type(key) is str else key
        if getattr(variable, "_is_reference", False):
            feeds += [(read, value) for read in _reads_of(variable)]
        elif isinstance(key, tuple):
            values = nest.flatten_up_to(key, value, check_types=False)
            feeds += _flat_feeds(graph, _Pairs(zip(nest.flatten(key), values, strict=True)))
        elif isinstance(key, CompositeTensor):
            feeds += _flat_feeds(graph, _Pairs(key._fed_components(value)))
        else:
            feeds.append((key, value))
    return feeds


def _reads_of(variable: Any) -> list[SymbolicTensor]:
    """The tensors to feed in place of a TensorFlow 1 variable."""
    users = variable.handle.consumers()
    for node in users:
        if node.functions() or node.type == "ResourceGather":
            raise NotImplementedError(
                f"Cannot feed {variable.name}, which {node.name!r} reads through its handle. "
                "Use variable.load(value), or tf.placeholder_with_default(variable, shape)."
            )
    return [node.outputs[0] for node in users if node.type == "ReadVariableOp"]


def _fed_array(tensor: SymbolicTensor, value: Any) -> np.ndarray:
    if isinstance(value, Tensor) and not isinstance(value, EagerTensor):
        raise TypeError(
            f"The value of a feed cannot be a tf.Tensor object: {value!r} was fed to "
            f"{tensor.name}. Feed Python scalars, strings, lists or NumPy arrays."
        )
    if tensor.dtype is dtypes.string:
        array = string_array(value)
    else:
        try:
            array = np.array(value, tensor.dtype.numpy, order="C")  # A variable may keep this copy.
        except OverflowError as error:
            raise TypeError(f"Cannot feed {tensor.name}: {error}. Use a wider dtype.") from None
        except ValueError as error:
            raise ValueError(f"Cannot feed {tensor.name}: {error}") from None
    if not tensor.shape.is_compatible_with(TensorShape.of(array.shape)):
        raise ValueError(
            f"Cannot feed value of shape {array.shape} for Tensor {tensor.name}, "
            f"which has shape {tensor.shape}."
        )
    return array


def refuse_timeout(milliseconds: int) -> None:
    if milliseconds > 0:
        raise NotImplementedError(
            "A Session cannot stop at a timeout. Leave it out of the options."
        )


class _Device(NamedTuple):
    name: str
    device_type: str = "CPU"
    memory_limit_bytes: int = 0


class Session:
    """Computes tensors of a graph, and holds the values of its variables."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target not in ("", b"", None):
            raise NotImplementedError(
                f"A Session runs in this process; it cannot reach {target!r}."
            )
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"graph must be a tf.Graph, got {type(graph).__name__}.")
        refuse_timeout(getattr(config, "operation_timeout_in_ms", 0))
        self.graph = graph or get_default_graph()
        self._config = config
        self._store = ResourceStore()
        self._calls: dict[Any, _Call] = {}
        self._closed = False
        self._entered: list[contextlib.ExitStack] = []

    sess_str = ""

    @property
    def graph_def(self) -> Any:
        """The graph as a GraphDef."""
        return self.graph.as_graph_def()

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """Compute `fetches`, a nest of tensors, nodes or names, with some tensors' values given.

        A request in `options` for a trace is a hint, and `run_metadata` stays empty.
        """
        if options is not None:
            refuse_timeout(options.timeout_in_ms)
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")
        if not self.graph.nodes:
            raise RuntimeError(
                "The Session graph is empty. Build it inside `with tf.Graph().as_default()`, or "
                "call tf.compat.v1.disable_eager_execution() first."
            )
        leaves = nest.flatten(fetches)
        feeds = _flat_feeds(self.graph, feed_dict) if feed_dict else []
        names = [x if type(x) is str else id(x) for x in leaves + [key for key, _ in feeds]]
        key = (len(leaves), self.graph.edits, *names)
        call = self._calls.get(key)
        if call is None:
            if len(self._calls) >= _MAX_CACHED_CALLS:
                self._calls.pop(list(self._calls)[0], None)  # noqa: RUF015 (threads add to it)
            call = self._calls[key] = self._prepare(leaves, [key for key, _ in feeds])
        function = call.function
        arrays = [
            _fed_array(t, value) for t, (_, value) in zip(function.inputs, feeds, strict=True)
        ]
        note_passed(arrays)
        outer, state.store = state.store, self._store
        try:
            results = [value.copy() if value.ndim else value[()] for value in call.run(arrays)]
        finally:
            state.store = outer
        values = [
            results[at] if type(at) is int else at and leaf._fetched_value(results[at])
            for leaf, at in zip(leaves, call.positions, strict=True)
        ]
        return (
            values[0] if leaves and leaves[0] is fetches else nest.pack_sequence_as(fetches, values)
        )

    def _prepare(self, leaves: list[Any], feed_keys: list[Any]) -> _Call:
        outputs: list[SymbolicTensor] = []
        targets: list[Operation] = []
        positions: list[Any] = []
        for leaf in leaves:
            elements = [self._fetched(part) for part in nest.flatten(leaf, expand_composites=True)]
            start = len(outputs)
            if isinstance(leaf, CompositeTensor):
                positions.append(slice(start, start + len(elements)))
            else:
                positions.append(None if isinstance(elements[0], Operation) else start)
            (targets if positions[-1] is None else outputs).extend(elements)
        inputs = [self._fed(key) for key in feed_keys]
        function = Function("run", self.graph, inputs, outputs, targets)
        run = placing.for_session(function, self._config) or function.run
        return _Call(function, run, positions, leaves + feed_keys)

    def _fetched(self, fetch: Any) -> Any:
        if fetch is None:
            raise TypeError("Fetch argument None is not a tensor or an operation.")
        if type(fetch) is str:
            fetch = self.graph.reference_variables.get(fetch, fetch)
        try:
            return self.graph.as_graph_element(fetch)
        except (KeyError, ValueError) as error:
            raise ValueError(f"Cannot fetch {fetch!r}: {error.args[0]}") from None

    def _fed(self, key: Any) -> SymbolicTensor:
        try:
            return self.graph.as_graph_element(key, allow_operation=False)
        except (KeyError, ValueError, TypeError) as error:
            raise TypeError(f"Cannot interpret feed_dict key as Tensor: {error.args[0]}") from None

    def list_devices(self) -> list[_Device]:
        """The logical CPUs that the Session's config asks for, and the accelerators it allows."""
        count = dict(getattr(self._config, "device_count", ())).get("CPU", 1)
        specs = [HOST.replace(device_index=index) for index in range(count)]
        specs += placing.visible_accelerators(ACCELERATORS, self._config)
        return [_Device(spec.to_string(), spec.device_type or "") for spec in specs]

    def make_callable(
        self, fetches: Any, feed_list: Any = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function from the values of `feed_list` to those of `fetches`."""
        keys = list(feed_list or ())
        return lambda *values, **options: self.run(
            fetches, _Pairs(zip(keys, values, strict=True)), **options
        )

    def close(self) -> None:
        """Free the variables. The Session cannot run afterwards."""
        self._closed = True
        self._store.clear()
        self._calls.clear()

    @contextlib.contextmanager
    def as_default(self) -> Iterator[Session]:
        """Make this the Session that `Tensor.eval` and `Operation.run` use."""
        with override(default_sessions, stack=(*default_sessions.stack, self)):
            yield self

    def __enter__(self) -> Session:
        stack = contextlib.ExitStack()
        stack.enter_context(self.graph.as_default())
        stack.enter_context(self.as_default())
        self._entered.append(stack)
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().close()
        self.close()


class _Pairs(list[Any]):
    """Feeds whose keys need not be hashable."""

    def items(self) -> list[Any]:
        return self


class InteractiveSession(Session):
    """A Session that is the default one from its creation until it is closed."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        default_sessions.stack += (self,)
        self._graph_scope = contextlib.ExitStack()
        if graph is not None:
            self._graph_scope.enter_context(graph.as_default())

    def close(self) -> None:
        """Free the variables, and stop being the default Session."""
        super().close()
        default_sessions.stack = tuple(s for s in default_sessions.stack if s is not self)
        self._graph_scope.close()


def get_default_session() -> Session | None:
    """The innermost default Session of this thread, or None."""
    return default_sessions.stack[-1] if default_sessions.stack else None
