"""Copies a function that has Switch, Merge and loop frames as one with If and While.

The steps that wait for one predicate are gathered, and copied twice: once under each of its
values, without those that are then dead. A Merge then just names its live input. A tensor that
is used later but alive in one branch only gets a dummy in the other.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import SymbolicTensor, TensorSpec
from headrace._engine.transforms.legacy.copying import Copier, current_graph
from headrace._engine.transforms.legacy.flow import (
    ALIASES,
    FLOW_OPS,
    Flow,
    Frame,
    Guard,
    Step,
    is_back_edge,
    malformed,
)
from headrace._engine.transforms.legacy.variables import Ref


def _dummy(like: Any) -> Any:
    dummy = raw.FakeParam(dtype=like.dtype, shape=like.shape)
    dummy.contents = like.contents
    return dummy


def _functions(graphs: Sequence[FuncGraph]) -> tuple[list[Any], list[list[SymbolicTensor]]]:
    """All that some graphs capture, and the inputs that each then has."""
    outside = list({id(t): t for graph in graphs for t in graph.external_captures}.values())
    return outside, [[*graph.arguments, *map(graph.capture, outside)] for graph in graphs]


def finish(graph: FuncGraph, inputs: Sequence[SymbolicTensor], outputs: Sequence[Any]) -> Function:
    """The function of a new graph."""
    made = graph.finish(outputs)
    fed = {tensor.op for tensor in inputs}
    graph.control_outputs[:] = [node for node in dict.fromkeys(made.targets) if node not in fed]
    return Function(made.name, graph, inputs, made.outputs, graph.control_outputs)


class Raiser(Copier):
    """A Copier that also understands TensorFlow 1's control flow."""

    flow: Flow

    def run(self) -> list[SymbolicTensor]:
        """Copy the function, and return its outputs."""
        if not any(node.type in FLOW_OPS for node in self.function.nodes):
            return super().run()
        self.analyze()
        outputs = self.function.outputs
        guards = [self.flow.guard_of(output) for output in outputs]
        self.emit(self.flow.root.steps, outputs + self._predicates(guards))
        for output, guard in zip(outputs, guards, strict=True):
            message = f"{output.name} does not have a value: it is in a branch that was not taken."
            for number, value in sorted(guard):
                test = self._test(number)
                raw.Assert(test if value else raw.LogicalNot(test), [message])
        return [self.tensor(output) for output in outputs]

    def analyze(self) -> None:
        """Find the frames and guards."""
        self.flow = Flow(self.function)
        self._assumed: dict[int, bool] = {}
        self._tests: dict[tuple[int, Any], Any] = {}

    def _is_dead(self, guard: Guard) -> bool:
        assumed = self._assumed
        return any(assumed.get(n, v) is not v or (n, not v) in guard for n, v in guard)

    def _predicates(self, guards: Iterable[Guard]) -> list[SymbolicTensor]:
        return [self.flow.predicates[number] for guard in guards for number, _ in guard]

    def _reads(self, step: Step) -> list[int]:
        """The ids of the tensors that copying a step may need."""
        return [*map(id, step.inputs + self._predicates([step.guard, *step.choices]))]

    def _waits_for(self, step: Step) -> int | None:
        """The outermost predicate that must be known before a step can be copied."""
        guards = [step.guard, *(guard for guard in step.choices if not self._is_dead(guard))]
        return min(
            (n for guard in guards for n, _ in guard if n not in self._assumed), default=None
        )

    def _reads_variable(self, step: Step) -> bool:
        if step.node.type in ALIASES and not isinstance(step, Frame):
            return False
        return any(id(tensor) in self.flow.references for tensor in step.inputs)

    def emit(self, steps: Sequence[Step], wanted: Sequence[SymbolicTensor]) -> None:
        """Copy steps into the current graph, and leave a value for each tensor in `wanted`."""
        steps = [step for step in steps if not (step.guard and self._is_dead(step.guard))]
        uses = collections.Counter(map(id, wanted))
        uses.update(key for step in steps for key in self._reads(step))
        groups: dict[int, list[Step]] = {}
        waiting: dict[Step, int] = {}
        with_effects: int | None = None  # At most one group may, or effects would be reordered.

        def close(number: int) -> None:
            members = groups.pop(number)
            inside = collections.Counter(key for step in members for key in self._reads(step))
            made = [t for step in members for t in step.outputs if id(t) not in self.fed]
            self.branch(number, members, [t for t in made if uses[id(t)] > inside[id(t)]])
            for step in members:
                del waiting[step]

        for step in steps:
            number = self._waits_for(step) if step.guard or step.choices else None
            for source in step.data + step.after if groups else ():
                if waiting.get(source, number) != number:
                    close(waiting[source])
            if step.effect or self._reads_variable(step):
                if with_effects is not None and with_effects in groups and with_effects != number:
                    close(with_effects)
                with_effects = number
            if number is None:
                self.copy_step(step)
            else:
                groups.setdefault(number, []).append(step)
                waiting[step] = number
        while groups:
            close(next(iter(groups)))

    def copy_step(self, step: Step) -> None:
        """Copy a step that is alive under the current assumptions."""
        if isinstance(step, Frame):
            self.loop(step)
        elif step.choices:
            inputs = step.node.inputs
            index = next((i for i, g in enumerate(step.choices) if not self._is_dead(g)), -1)
            value = _dummy(inputs[0]) if index < 0 else self.tensor(inputs[index])
            self.finish(step.node, [value, convert_to_tensor(index, dtypes.int32)])
        else:
            self.copy(step.node)

    def _test(self, number: int) -> Any:
        """The value of a predicate. A variable is read once, so that all branches agree."""
        predicate = self.flow.predicates[number]
        if predicate.dtype is not dtypes.bool:
            return raw.GreaterEqual(self.tensor(predicate), 0)
        if type(self.values[id(predicate)]) is not Ref:
            return self.tensor(predicate)
        graph = current_graph()
        while graph is not None and (number, graph) not in self._tests:
            graph = graph.outer_graph
        key = number, graph or current_graph()
        if graph is None:
            self._tests[key] = self.tensor(predicate)
        return self._tests[key]

    def _assuming(self, number: int, value: bool, steps: list[Step], wanted: Any) -> list[Any]:
        """Copy steps for one value of a predicate. The result has None for each dead tensor."""
        for step in steps:
            for tensor in step.outputs:
                if id(tensor) not in self.fed:
                    self.values.pop(id(tensor), None)
        self._assumed[number] = value
        self.emit(steps, wanted)
        del self._assumed[number]
        return [self.values.get(id(tensor)) for tensor in wanted]

    def branch(self, number: int, steps: list[Step], wanted: list[Any]) -> Operation | None:
        """Copy the steps that wait for a predicate, as an If unless its value is known."""
        test = self._test(number)
        known = static_value(test)
        if known is not None and known.ndim == 0:
            for old, new in zip(
                wanted, self._assuming(number, bool(known), steps, wanted), strict=True
            ):
                if new is None:
                    self.bind(old, _dummy(old))
            return None
        graphs = FuncGraph("cond_true"), FuncGraph("cond_false")
        sides = []
        for graph, value in zip(graphs, (True, False), strict=True):
            with graph.as_default():
                sides.append(self._assuming(number, value, steps, wanted))
        returned: list[Any] = []
        outputs: tuple[list[Any], ...] = ([], [])
        for old, *pair in zip(wanted, *sides, strict=True):
            alive = [value for value in pair if value is not None]
            first = alive[0] if alive else _dummy(old)
            home = getattr(
                getattr(first, "handle", None) if type(first) is Ref else first, "graph", None
            )
            if home not in graphs and all(value is first for value in alive):
                self.bind(old, first)  # Both branches only pass on what they got from outside.
                continue
            returned.append(old)
            pair = [v.read(g) if type(v) is Ref else v for v, g in zip(pair, graphs, strict=True)]
            for graph, value, other, results in zip(graphs, pair, pair[::-1], outputs, strict=True):
                with graph.as_default():
                    results.append(graph.capture(_dummy(other) if value is None else value))
        if not returned and not any(graph.control_outputs for graph in graphs):
            return None
        outside, inputs = _functions(graphs)
        branches = [finish(*parts) for parts in zip(graphs, inputs, outputs, strict=True)]
        attrs = {
            "Tcond": dtypes.bool,
            "Tin": tuple(tensor.dtype for tensor in outside),
            "Tout": tuple(tensor.dtype for tensor in outputs[0]),
            "then_branch": branches[0],
            "else_branch": branches[1],
        }
        node = self._add(raw.If, [test, *outside], attrs, steps[-1].node)
        for old, new in zip(returned, node.outputs, strict=True):
            self.declare(old, new)
            self.bind(old, new)
        return node

    def _add(self, op: Any, inputs: list[Any], attrs: Any, source: Operation) -> Operation:
        name, attrs = f"{source.name}/{op.name}", op.signature.defaults | attrs
        node = current_graph().add_node(op, inputs, attrs, name, source.origin)
        if any(function.targets for function in node.functions()):
            self.keep(node)
        return node

    def _compute(self, loop: Frame, tensors: list[Any], done: Sequence[Step] = ()) -> list[Step]:
        """Copy the part of a loop that computes some tensors, and return that part."""
        steps = self.flow.steps
        roots = [steps[t.op] for t in tensors if id(t) not in self.fed]
        part = self.flow.part(loop, [step for step in roots if step.frame is loop], done)
        self.emit(part, tensors)
        return part

    def loop(self, loop: Frame) -> Operation:
        """Copy a frame as a While."""
        if loop.test is None:
            raise malformed(loop.node, "enters a loop that has no LoopCond.")
        starts, nexts, used = [], [], {id(tensor) for step in loop.steps for tensor in step.inputs}
        for merge in loop.merges:
            inputs = sorted(merge.node.inputs, key=is_back_edge)
            if len(inputs) != 2 or is_back_edge(inputs[0]):
                raise malformed(merge.node, "must merge one Enter and one NextIteration.")
            if id(merge.outputs[1]) in used:
                raise malformed(merge.node, "is in a loop that uses its value_index.")
            starts.append(inputs[0])
            nexts.append(inputs[1])
        self._compute(loop, starts)
        initial = [self.tensor(tensor) for tensor in starts]
        specs: list[Any] = []
        for merge, value in zip(loop.merges, initial, strict=True):
            specs.append(TensorSpec(merge.outputs[0].shape, value.dtype))
            specs[-1].contents = value.contents
        graphs = FuncGraph("while_cond"), FuncGraph("while_body")
        tested: list[Step] = []
        results = []
        for graph, outputs in zip(graphs, (loop.test.outputs, nexts), strict=True):
            with graph.as_default():
                for merge, spec in zip(loop.merges, specs, strict=True):
                    self.bind(merge.outputs[0], graph.add_argument(spec))
                part = self._compute(loop, outputs, tested)
                tested = tested or part
                results.append([graph.capture(self.tensor(tensor)) for tensor in outputs])
        outside, inputs_of = _functions(graphs)
        attrs = {
            "T": tuple(tensor.dtype for tensor in initial + outside),
            "cond": finish(graphs[0], inputs_of[0], results[0]),
            "body": finish(graphs[1], inputs_of[1], results[1] + inputs_of[1][len(initial) :]),
            "output_shapes": tuple(tensor.shape for tensor in inputs_of[1]),
        }
        node = self._add(raw.While, initial + outside, attrs, loop.test.node)
        for merge, value in zip(loop.merges, node.outputs, strict=False):
            self.bind(merge.outputs[0], value)
        self._compute(loop, loop.outputs, tested)
        return node
