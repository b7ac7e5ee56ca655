"""Traces a function once, as the one program that the replicas on several cores all run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import convert_to_tensor, convert_to_tensor_or_composite
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.state import override
from headrace._engine.core.tensor import Tensor
from headrace._engine.transforms.concrete_function import as_output, placeholders, tensors_of
from headrace._engine.transforms.control.bodies import BodyGraph, calling
from headrace._engine.transforms.trace_key import specs_of
from headrace.distribute._context import current, current_program
from headrace.distribute._peers import Workers
from headrace.distribute._values import Mirrored, PerReplica


class Program(Workers):
    """A program under construction. In it, the other cores are reached as other workers are."""

    def __init__(self, name: str, devices: Sequence[str]) -> None:
        if current_program() is not None:
            raise NotImplementedError("A TPU computation cannot hold another one.")
        self.graph, self.devices, self.count = BodyGraph(name), tuple(devices), len(devices)
        self._arguments: list[list[Tensor]] = []  # For each argument, that of every replica.
        self.replica_id = self._argument(range(self.count))

    def sum(self, tensors: list[Tensor]) -> list[Tensor]:
        return raw._ReplicaSum(tensors)

    def concat(self, tensor: Tensor, axis: int) -> Tensor:
        return raw._ReplicaConcat([tensor], axis=int(axis))

    def from_chief(self, tensor: Tensor) -> Tensor:
        if not (tensor.dtype.is_floating or tensor.dtype.is_integer):
            return self.concat(tensor[None], 0)[0]
        own = raw.SelectV2(raw.Equal(self.replica_id, 0), tensor, raw.ZerosLike(tensor))
        return self.sum([own])[0]

    def _argument(self, values: Sequence[Any]) -> Any:
        """What stands in the program for a value of which each replica has its own."""
        if len(values) != self.count:
            raise ValueError(f"There are {self.count} replicas, but {len(values)} values.")
        if all(value is None for value in values):
            return None
        parts = [
            x if isinstance(x, CompositeTensor) else convert_to_tensor_or_composite(x)
            for x in values
        ]
        first, *others = specs = list(map(specs_of, parts))
        spec = first.most_specific_common_supertype(others)
        if spec is None:
            raise ValueError(f"The replicas' values must have one type, but have {specs}.")
        self._arguments += map(list, zip(*map(tensors_of, parts), strict=True))
        with self.graph.as_default():
            return placeholders(self.graph, spec, "arg")

    def _copies_of(self, handle: Tensor) -> list[Tensor] | None:
        """If a tensor is the handle of a variable with a copy on each core, all their handles."""
        variable = getattr(handle, "_distributed_container", lambda: None)()
        if variable is None or variable.distribute_strategy.extended.worker_devices != self.devices:
            return None
        return [copy.handle for copy in variable.values]

    def run(self, function: Callable[..., Any], arguments: Any) -> tuple[list[Any], Any]:
        """Trace `function(*args, **kwargs)`, and add its run. Return its results, and the node."""
        args, kwargs = nest.map_structure(
            lambda x: self._argument(x.values) if isinstance(x, (PerReplica, Mirrored)) else x,
            arguments,
        )
        graph = self.graph
        with graph.as_default(), override(current, program=self):
            result = function(*args, **kwargs)
            graph.control_outputs += [x for x in nest.flatten(result) if isinstance(x, Operation)]
            result = nest.map_structure(as_output, result)
            outputs = [graph.capture(convert_to_tensor(x)) for x in tensors_of(result)]
        own, columns, shared = list(graph.arguments), list(self._arguments), []
        for outer, inner in graph.captures:
            copies = self._copies_of(outer)
            if copies is None:
                shared.append((outer, inner))
            else:
                own.append(inner)
                columns.append(copies)
        body = graph.function(own + [inner for _, inner in shared], outputs)
        inputs = [x for row in zip(*columns, strict=True) for x in row] + [x for x, _ in shared]
        with calling([graph]), op_scope(None, graph.name) as scope:
            # One more output tells where the node is, and lets a Session wait for it.
            body.outputs.append(self.replica_id)
            types = [x.dtype for x in body.outputs] * self.count
            attrs = {"f": body, "devices": self.devices, "own": len(own), "Tout": types}
            flat = raw._Replicate(inputs, name=scope, **attrs)
        starts = range(0, len(flat), len(body.outputs))
        return [with_tensors(result, flat[i:]) for i in starts], getattr(flat[-1], "op", None)


def with_tensors(structure: Any, tensors: Sequence[Tensor]) -> Any:
    """A structure like another, in which the first of `tensors` replace its own."""
    rest = iter(tensors)
    leaves = [leaf if leaf is None else next(rest) for leaf in nest.flatten(structure, True)]
    return nest.pack_sequence_as(structure, leaves, expand_composites=True)
