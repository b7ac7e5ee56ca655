"""Runs parts of a graph, with a resource store of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import string_array
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Graph, Operation, default_sessions, get_default_graph
from headrace._engine.core.resources import ResourceStore
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import EagerTensor, SymbolicTensor, Tensor

_MAX_CACHED_RUNS = 256


def _fed_array(tensor: SymbolicTensor, value: Any) -> np.ndarray:
    if isinstance(value, Tensor) and not isinstance(value, EagerTensor):
        raise TypeError(
            f"The value of a feed cannot be a tf.Tensor object: {value!r} was fed to "
            f"{tensor.name}. Feed Python scalars, strings, lists or NumPy arrays."
        )
    if tensor.dtype is dtypes.string:
        array = string_array(value)
    else:
        array = np.array(value, tensor.dtype.numpy, order="C")  # A copy: a variable may keep it.
    if not tensor.shape.is_compatible_with(array.shape):
        raise ValueError(
            f"Cannot feed value of shape {array.shape} for Tensor {tensor.name}, "
            f"which has shape {tensor.shape}."
        )
    return array


class Session:
    """Computes tensors of a graph, and holds the values of its variables."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        if target not in ("", b"", None):
            raise NotImplementedError(
                f"A Session runs in this process; it cannot reach {target!r}."
            )
        if graph is not None and not isinstance(graph, Graph):
            raise TypeError(f"graph must be a tf.Graph, got {type(graph).__name__}.")
        self.graph = graph or get_default_graph()
        self._config = config
        self._store = ResourceStore()
        self._functions: dict[Any, Function] = {}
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
        """Compute `fetches`, a nest of tensors, nodes or names, with some tensors' values given."""
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")
        if not self.graph.nodes:
            raise RuntimeError(
                "The Session graph is empty. Build it inside `with tf.Graph().as_default()`, or "
                "call tf.compat.v1.disable_eager_execution() first."
            )
        leaves = nest.flatten(fetches)
        parts = [[self._fetched(part) for part in nest.flatten(leaf, True)] for leaf in leaves]
        elements = [element for group in parts for element in group]
        feeds = dict(self._feeds(feed_dict)) if feed_dict else {}
        results = iter(self._run(elements, feeds))
        values = []
        for leaf, group in zip(leaves, parts, strict=True):
            got = [None if isinstance(element, Operation) else next(results) for element in group]
            values.append(leaf._fetched_value(got) if isinstance(leaf, CompositeTensor) else got[0])
        return nest.pack_sequence_as(fetches, values)

    def _fetched(self, fetch: Any) -> Any:
        if fetch is None:
            raise TypeError("Fetch argument None is not a tensor or an operation.")
        try:
            return self.graph.as_graph_element(fetch)
        except (KeyError, ValueError) as error:
            raise ValueError(f"Cannot fetch {fetch!r}: {error.args[0]}") from None

    def _feeds(self, feed_dict: Any) -> Iterator[tuple[int, tuple[SymbolicTensor, np.ndarray]]]:
        for key, value in feed_dict.items():
            if isinstance(key, tuple):
                pairs = zip(nest.flatten(key), nest.flatten_up_to(key, value, False), strict=True)
                yield from self._feeds(_Pairs(pairs))
            elif isinstance(key, CompositeTensor):
                yield from self._feeds(_Pairs(key._fed_components(value)))
            else:
                try:
                    tensor = self.graph.as_graph_element(key, allow_operation=False)
                except (KeyError, ValueError, TypeError) as error:
                    raise TypeError(
                        f"Cannot interpret feed_dict key as Tensor: {error.args[0]}"
                    ) from None
                yield id(tensor), (tensor, _fed_array(tensor, value))

    def _run(self, elements: Sequence[Any], feeds: dict[int, Any]) -> list[Any]:
        key = (tuple(map(id, elements)), tuple(feeds), self.graph.edits)
        function = self._functions.get(key)
        if function is None:
            if len(self._functions) >= _MAX_CACHED_RUNS:
                self._functions.pop(next(iter(self._functions)), None)
            outputs = [element for element in elements if not isinstance(element, Operation)]
            targets = [element for element in elements if isinstance(element, Operation)]
            inputs = [tensor for tensor, _ in feeds.values()]
            function = self._functions[key] = Function("run", self.graph, inputs, outputs, targets)
        outer, state.store = state.store, self._store
        try:
            results = function.run([array for _, array in feeds.values()])
        finally:
            state.store = outer
        return [value.copy() if value.ndim else value[()] for value in results]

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
        self._functions.clear()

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
