"""A TensorFlow 1 graph as a function that eager code can call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.state import override, state
from headrace._engine.core.tensor import SymbolicTensor, TensorSpec
from headrace._engine.transforms import legacy
from headrace._engine.transforms.concrete_function import (
    ConcreteFunction,
    as_output,
    placeholders,
    safe_name,
)


class WrappedGraph(FuncGraph):
    """A function's graph that, like a Session's, runs only what fetches and control edges need."""

    keeps_program_order = False

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._collections = {}


class WrappedFunction(ConcreteFunction):
    """The part of a graph between some feeds and fetches. `prune` gives other parts."""

    def __init__(
        self, graph: WrappedGraph, name: str, feeds: Any, fetches: Any, specs: Any
    ) -> None:
        self._graph = graph
        self._feeds = [x for x in nest.flatten(feeds, True) if isinstance(x, SymbolicTensor)]
        leaves = nest.flatten(fetches, expand_composites=True)
        self._fetches = [leaf for leaf in leaves if isinstance(leaf, SymbolicTensor)]
        targets = [leaf for leaf in leaves if isinstance(leaf, Operation)]
        inputs = self._feeds + graph.internal_captures
        function = Function(name, graph, inputs, self._fetches, targets)
        fed = {id(tensor) for tensor in inputs}
        unfed = [
            n.name
            for n in function.nodes
            if n.type == "Placeholder" and id(n.outputs[0]) not in fed
        ]
        if unfed:
            raise ValueError(f"The fetches depend on placeholders that are not fed: {unfed}.")
        results = nest.map_structure(lambda x: None if isinstance(x, Operation) else x, fetches)
        super().__init__(
            legacy.rewritten(function),
            graph.external_captures,
            specs,
            results,
            graph.variables,
        )

    # These are the wrapped graph's own, not those of the function that was made from it.
    graph = property(lambda self: self._graph)
    inputs = property(
        lambda self: self._feeds + self._graph.internal_captures[: len(self.captured_inputs)]
    )
    outputs = property(lambda self: self._fetches)

    def prune(
        self,
        feeds: Any,
        fetches: Any,
        name: str | None = None,
        input_signature: Any = None,
        are_keyword_args_also_positional: bool = False,
    ) -> WrappedFunction:
        """The function from `feeds` to `fetches`: nests of the graph's tensors, nodes or names.

        It takes the feeds in flat order, or arguments like `input_signature`, a pair of positional
        and keyword specs. Either way, the flat order and the feeds' names also work.
        """
        graph = self._graph
        captured = set(map(id, graph.internal_captures))
        feeds = [
            graph.as_graph_element(x, allow_operation=False) for x in nest.flatten(feeds, True)
        ]
        feeds = [tensor for tensor in feeds if id(tensor) not in captured]
        fetches = nest.map_structure(self._fetched, fetches, expand_composites=True)
        specs: Any = tuple(TensorSpec.from_tensor(tensor) for tensor in feeds), {}
        return type(self)(graph, name or "pruned", feeds, fetches, input_signature or specs)

    def _fetched(self, fetch: Any) -> Any:
        if hasattr(fetch, "_should_act_as_resource_variable"):
            with self._graph.as_default():
                return as_output(fetch)
        return self._graph.as_graph_element(fetch)


def wrap_function(
    fn: Callable[..., Any], signature: Sequence[Any], name: str | None = None
) -> WrappedFunction:
    """Trace `fn` once, with a placeholder for each TensorSpec in `signature`.

    As in a Session, an op runs only if a result depends on it. The variables that `fn` creates
    belong to the result.
    """
    graph = WrappedGraph(safe_name(name or "wrapped_function"))

    def create_variable(next_creator: Callable[..., Any], **options: Any) -> Any:
        variable = next_creator(**options)
        graph.variable_accessed(variable)
        keys = [*(options.get("collections") or ["variables"])]
        graph.add_to_collections(keys + ["trainable_variables"] * variable.trainable, variable)
        return variable

    creators = (*state.variable_creators, create_variable)
    with graph.as_default(), override(state, variable_creators=creators):
        args = [placeholders(graph, spec, "args") for spec in signature]

        def output(value: Any) -> Any:
            return value if isinstance(value, Operation) else as_output(value)

        results = nest.map_structure(output, fn(*args))
        results = nest.map_structure(
            lambda x: graph.capture(x) if hasattr(x, "__tf_tensor__") else x,
            results,
            expand_composites=True,
        )
    return WrappedFunction(graph, graph.name, args, results, (tuple(signature), {}))
