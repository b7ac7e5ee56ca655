"""Rebuilds old branches and loops as If and While in their own graph, so they have gradients.

Each Merge, Exit or other node that hands out a result then passes on the new result instead.
So names, feeds and control edges stay valid, and a random draw is the same for all who use it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.state import override
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.transforms.legacy.copying import current_graph
from headrace._engine.transforms.legacy.expansions import ARRAY_READS, EXPANSIONS
from headrace._engine.transforms.legacy.flow import ALIASES, FLOW_OPS, Frame, Step
from headrace._engine.transforms.legacy.raising import Raiser
from headrace._engine.transforms.legacy.variables import VARIABLES, Ref, handle_for, takes_variable


class _InPlace(Raiser):
    """Leaves the nodes outside all branches and loops as they are."""

    def rebuild(self) -> None:
        self.analyze()
        steps = self.flow.root.steps
        results = [t for step in steps if self._hands_out(step) for t in step.outputs]
        self._results = {id(t): None for t in results if not self.flow.guard_of(t)}
        self._stands_for: dict[Step | None, Operation] = {}
        self.emit(steps, results)
        for node in dict.fromkeys(tensor.op for tensor in results):
            new: list[Any] = [self._results.get(id(tensor)) for tensor in node.outputs]
            if all(tensor is not None for tensor in new):
                step = self.flow.steps[node]
                made = self._stands_for.get(step if step.frame is self.flow.root else step.frame)
                _pass_on(node, new, [] if made is None else [made])

    def _hands_out(self, step: Step) -> bool:
        node = step.node
        is_list_read = node in self.lists and node.type in ARRAY_READS
        return (
            isinstance(step, Frame) or bool(step.choices) or is_list_read or node.type in EXPANSIONS
        )

    def bind(self, old: SymbolicTensor, new: Any) -> None:
        if id(old) in self._results and current_graph() is self.root:
            new = new.read(self.root) if type(new) is Ref else new
            if getattr(new, "dtype", None) is old.dtype:
                self._results[id(old)], new = new, old
        super().bind(old, new)

    def keep(self, node: Operation) -> None:
        if node.graph is not self.root:
            super().keep(node)

    def handle(self, old: SymbolicTensor, reader: Operation) -> Ref:
        node = old.op
        while node.type in ALIASES or takes_variable(node.definition):
            node = node.inputs[0].op
        return (
            Ref(handle_for(node), node) if node.type in VARIABLES else super().handle(old, reader)
        )

    def inline(self, function: Function, args: Sequence[Any]) -> list[SymbolicTensor]:
        return Raiser(function, args, self.rewrite).run()

    def copy_step(self, step: Step) -> None:
        node = step.node
        is_outside = step.frame is self.flow.root and not step.guard and not self._hands_out(step)
        is_kept = is_outside and node.type not in FLOW_OPS and node not in self.lists
        if is_kept and all(self.values[id(tensor)] is tensor for tensor in node.inputs):
            self._stands_for[step] = node
            self.finish(node, node.outputs)
        else:
            super().copy_step(step)

    def _test(self, number: int) -> Any:
        test = super()._test(number)
        # A later run may feed a predicate that is a constant now.
        return test if test.known is None else raw.PlaceholderWithDefault(test, shape=test.shape)

    def branch(self, number: int, steps: list[Step], wanted: list[Any]) -> Operation | None:
        return self._ordered(super().branch(number, steps, wanted), steps)

    def loop(self, loop: Frame) -> Operation:
        node = super().loop(loop)
        self._ordered(node, [loop])
        return node

    def _ordered(self, node: Operation | None, steps: Sequence[Step]) -> Operation | None:
        """Give a new If or While the control edges of the steps that it replaces."""
        if node is not None and node.graph is self.root:
            sources = (
                self._stands_for.get(source) for step in steps for source in step.after + step.data
            )
            node.control_inputs += [
                source
                for source in dict.fromkeys(sources)
                if source and (source.effect or not source.outputs or source.control_inputs)
            ]
            self._stands_for.update(dict.fromkeys(steps, node))
        return node


def _pass_on(node: Operation, values: list[SymbolicTensor], controls: list[Operation]) -> None:
    types = tuple(tensor.dtype for tensor in values)
    node.definition = raw.Identity if len(values) == 1 else raw.IdentityN
    node.type, node.attrs = node.definition.name, {"T": types[0] if len(values) == 1 else types}
    node.inputs, node.control_inputs = values, controls
    node.graph.edits += 1


def raise_in_place(
    forward: Function, sources: Sequence[Tensor], rewrite: Callable[[Function], Function]
) -> None:
    """Rebuild the old control flow of `forward`, if a gradient would have to pass through any."""
    reached = set(map(id, sources))
    for node in forward.nodes:
        if any(id(tensor) in reached for tensor in [*node.inputs, vars(node).get("handle")]):
            if node.type in FLOW_OPS or node.type in EXPANSIONS:
                with forward.graph.as_default(), override(forward.graph.scopes, controls=()):
                    _InPlace(forward, [], rewrite).rebuild()
                return
            reached.update(map(id, node.outputs))
