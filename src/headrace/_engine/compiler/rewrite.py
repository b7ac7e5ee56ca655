"""The rewrite driver: rules are patterns with functions, in phases, indexed by their root op.

A phase copies a function in order and tries its rules on each copy. Patterns therefore see inputs
that are already rewritten, so a chain such as convolution, bias, activation folds link by link.

    FUSE = Phase()

    @FUSE.rule(Pattern("Neg", Pattern("Sub", Var("a"), Var("b"), sole=True)))
    def swap_difference(node: Operation, a: Tensor, b: Tensor) -> Tensor | None:
        return raw.Sub(b, a)

A rule gets the matched node and what the pattern names. It calls ordinary ops, which take the
node's origin, and returns what replaces the outputs, or None to decline. `uses(tensor)` counts
readers. Nodes that lose their last reader are dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from headrace._engine.compiler.copying import Copy, has_effect, uses
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import Effect
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import SymbolicTensor

__all__ = ["Const", "Pattern", "Phase", "Rewriter", "Var", "uses"]

_F = TypeVar("_F", bound=Callable[..., Any])
_Bindings = dict[str, Any]


class Var(NamedTuple):
    """Matches any tensor, and names it. A name that is used twice matches the same tensor."""

    name: str

    def matches(self, tensor: SymbolicTensor, bound: _Bindings) -> Iterator[_Bindings]:
        if bound.get(self.name, tensor) is tensor:
            yield bound | {self.name: tensor}


class Const(NamedTuple):
    """Matches a tensor whose value is known, and names that array."""

    name: str

    def matches(self, tensor: SymbolicTensor, bound: _Bindings) -> Iterator[_Bindings]:
        value = static_value(tensor)
        if value is not None:
            yield bound | {self.name: value}


class Pattern:
    """Matches the first output of a node of some types. With no inputs given, any will do.

    `name` names the node, `sole` asks that nothing else reads its outputs, and `commutes` also
    tries two inputs the other way round.
    """

    def __init__(
        self,
        types: str | Collection[str],
        *inputs: Pattern | Var | Const,
        name: str | None = None,
        sole: bool = False,
        commutes: bool = False,
    ) -> None:
        self.types = (types,) if isinstance(types, str) else tuple(types)
        self.inputs, self.name, self.sole, self.commutes = inputs, name, sole, commutes

    def matches(self, tensor: SymbolicTensor, bound: _Bindings) -> Iterator[_Bindings]:
        node = tensor.op
        if node.type not in self.types or tensor.value_index:
            return
        if not self.sole or sum(map(uses, node.outputs)) == 1:
            yield from self.matches_node(node, bound)

    def matches_node(self, node: Operation, bound: _Bindings) -> Iterator[_Bindings]:
        """Each way in which the inputs of a node of the right type match."""
        if self.name:
            bound = bound | {self.name: node}
        if not self.inputs:
            yield bound
        elif len(self.inputs) == len(node.inputs):
            yield from self._matches_from(0, node.inputs, bound)
            if self.commutes:
                yield from self._matches_from(0, node.inputs[::-1], bound)

    def _matches_from(
        self, first: int, tensors: Sequence[SymbolicTensor], bound: _Bindings
    ) -> Iterator[_Bindings]:
        for more in self.inputs[first].matches(tensors[first], bound):
            if first + 1 == len(tensors):
                yield more
            else:
                yield from self._matches_from(first + 1, tensors, more)


class Phase:
    """A set of rules. Calling it rewrites a function that has been cleaned up, but no bodies."""

    def __init__(self) -> None:
        self.rules: dict[str, list[tuple[Pattern, Callable[..., Any]]]] = {}

    def rule(self, pattern: Pattern) -> Callable[[_F], _F]:
        """Add a rule. Those for one op are tried in the order of their definition."""

        def add(function: _F) -> _F:
            for op_type in pattern.types:
                self.rules.setdefault(op_type, []).append((pattern, function))
            return function

        return add

    def __call__(self, function: Function) -> Function:
        if not any(node.type in self.rules for node in function.nodes):
            return function
        rewriter = Rewriter(function, self)
        rewriter.bind(function.inputs, rewriter.inputs)
        with rewriter.graph.as_default():
            for node in function.nodes:
                rewriter.place(node, rewriter.clone(node))
        return rewriter.finish() if rewriter.changed else function


class Rewriter(Copy):
    """One application of a phase to a function."""

    def __init__(self, source: Function, phase: Phase) -> None:
        super().__init__(source)
        self.phase = phase
        self.changed = False

    def place(self, old: Operation, copy: Operation) -> None:
        """Let `copy`, or whatever the rules make of it, stand for `old`."""
        self.graph.origin = old.origin
        self.bind(old.outputs, self.rewritten(copy, [self.old_uses[id(x)] for x in old.outputs]))

    def rewritten(self, copy: Operation, counts: Sequence[int]) -> Sequence[SymbolicTensor]:
        """What the rules make of a new node, whose outputs will have `counts` readers."""
        graph = self.graph
        outputs: Sequence[SymbolicTensor] = copy.outputs
        node: Operation | None = copy
        while node is not None and node.type in self.phase.rules:
            first_new = len(graph.nodes)
            self._add_uses(outputs, counts, 1)
            replacement = self._replacement(node)
            self._add_uses(outputs, counts, -1)
            if replacement is None:
                break
            self._check(node, replacement)
            self._add_uses(replacement, counts, 1)
            self.release(node, spare=replacement)
            self._add_uses(replacement, counts, -1)
            outputs, self.changed = replacement, True
            # A replacement that is one new node gets its own turn.
            node = outputs[0].op if outputs and outputs[0].op.index >= first_new else None
            if node is not None and list(map(id, node.outputs)) != list(map(id, outputs)):
                node = None
        return outputs

    def _add_uses(self, tensors: Sequence[Any], counts: Sequence[int], sign: int) -> None:
        for tensor, count in zip(tensors, counts, strict=True):
            self.graph.uses[id(tensor)] += sign * count

    def _replacement(self, node: Operation) -> list[SymbolicTensor] | None:
        for pattern, rule in self.phase.rules[node.type]:
            for bound in pattern.matches_node(node, {}):
                result = rule(node, **bound)
                if result is not None:
                    results = result if isinstance(result, (list, tuple)) else [result]
                    return [self.graph.capture(tensor) for tensor in results]
        return None

    def _check(self, node: Operation, replacement: Sequence[SymbolicTensor]) -> None:
        for old, new in zip(node.outputs, replacement, strict=True):
            fits = old.dtype is new.dtype and old.shape.is_compatible_with(new.shape)
            assert fits, f"a rewrite turned {old!r} into {new!r}"
            if new.op.index > node.index:
                new.shape = new.shape.merge_with(old.shape)

    def release(self, node: Operation, spare: Sequence[SymbolicTensor]) -> None:
        """Take back the uses of a replaced node, and of those that only it needed."""
        spared = {tensor.op for tensor in spare}
        pending = [node]
        while pending:
            node = pending.pop()
            self.removed.add(node)
            for tensor in node.inputs:
                self.graph.uses[id(tensor)] -= 1
                source = tensor.op
                unread = source.inputs and not any(map(uses, source.outputs))
                if unread and source not in spared and not has_effect(source, Effect.WRITES):
                    pending.append(source)
