"""The first pass: infers shapes anew, drops identities, folds constants, shares repeated work."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.compiler import variables
from headrace._engine.compiler.copying import has_effect
from headrace._engine.compiler.folding import folded, holds_plain_values, value_key, work_key
from headrace._engine.compiler.pruning import live_variables, narrowed, only, with_outputs
from headrace._engine.compiler.rewrite import Rewriter
from headrace._engine.compiler.simplify import SIMPLIFY
from headrace._engine.core import dtypes
from headrace._engine.core.devices import is_accelerator
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import Effect
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Contents, SymbolicTensor
from headrace._engine.transforms.control import STAND_IN

IFS = frozenset({"If", "StatelessIf"})
CASES = frozenset({"Case", "StatelessCase"})
LOOPS = frozenset({"While", "StatelessWhile"})
CONTROL_FLOW = IFS | CASES | LOOPS
_IDENTITIES = frozenset(
    {"Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient"}
    | {"PlaceholderWithDefault"}  # One that is fed is an input, not a node.
)
_UPDATES = {"AssignAddVariableOp": "AddV2", "AssignSubVariableOp": "Sub"}
_FUSED_TYPES = (dtypes.float32, dtypes.float64)


class Facts(NamedTuple):
    """What holds for one input at every call."""

    shape: TensorShape = UNKNOWN
    value: np.ndarray | None = None
    identity: Hashable | None = None  # Of a variable.
    contents: Contents | None = None

    @staticmethod
    def about(tensor: SymbolicTensor) -> Facts:
        """What is known of a tensor that is passed to a branch or a loop."""
        if tensor.dtype is dtypes.resource:
            return Facts(tensor.shape, None, variables.identity_of(tensor), tensor.contents)
        return Facts(tensor.shape, static_value(tensor) if holds_plain_values(tensor) else None)


def own_facts(function: Function) -> list[Facts]:
    """What a function knows about its own inputs: captured constants and variables."""
    constants, identities = function.constant_inputs(), variables.input_identities(function)
    return [Facts(UNKNOWN, constants.get(i), identity) for i, identity in enumerate(identities)]


def clean_up(function: Function, facts: Sequence[Facts], keeps_stand_ins: bool = False) -> Function:
    """An equal function whose nodes run in their order, with no control edges.

    With `keeps_stand_ins`, what a branch returns only to fill a place becomes a FakeParam.
    """
    cleaner = _Cleaner(function, keeps_stand_ins)
    with cleaner.graph.as_default():
        cleaner.bind(function.inputs, list(map(cleaner.argument, cleaner.inputs, facts)))
        for node in function.nodes:
            cleaner.visit(node)
    return cleaner.finish()


def _passed_through(tensor: SymbolicTensor) -> SymbolicTensor:
    while tensor.op.type in _IDENTITIES:
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor


def _unrolled(node: Operation, inputs: list[SymbolicTensor]) -> Function | None:
    """An op such as ResourceApplyAdam as the simpler ops that it consists of, which can fuse."""
    op, attrs, graph = node.definition, node.attrs, FuncGraph(node.type)
    if op.unrolling_rule is None or node.functions() or attrs.get("use_locking"):
        return None
    if not all((x.contents or x).shape.is_fully_defined() for x in inputs):
        return None  # Only the op itself would refuse shapes that broadcast.
    with graph.as_default():
        args = op.signature.group_inputs(list(map(graph.add_argument, inputs)), attrs)
        try:
            if op.shape_rule is not None:
                op.shape_rule.bind(attrs)(*args)
            outputs = op.unrolling_rule.bind(attrs, node.origin)(*args)
        except ValueError:
            return None
        function = graph.finish(op.signature.flatten_outputs(outputs))
    for step in function.nodes:
        step.origin = node.origin
    return None if graph.captures else function


class _Cleaner(Rewriter):
    """It keeps no exact count of uses, so its rules must not ask for one."""

    def __init__(self, source: Function, keeps_stand_ins: bool) -> None:
        super().__init__(source, SIMPLIFY)
        self._keeps_stand_ins = keeps_stand_ins
        self._done: dict[Hashable, Sequence[SymbolicTensor]] = {}
        self._variables = variables.KnownValues()

    def argument(self, placeholder: SymbolicTensor, facts: Facts) -> SymbolicTensor:
        if facts.shape.is_compatible_with(placeholder.shape):
            placeholder.set_shape(facts.shape)
        else:
            placeholder.shape = facts.shape
        placeholder.contents = facts.contents or placeholder.contents
        variables.set_identity(placeholder, facts.identity)
        if facts.value is None:
            return placeholder
        return self._constant(facts.value, placeholder.dtype)

    def _constant(self, value: np.ndarray, dtype: dtypes.DType) -> SymbolicTensor:
        key = dtype, value_key(value)
        if key not in self._done:
            self._done[key] = [self.graph.constant(value, dtype)]
        return self._done[key][0]

    def visit(self, node: Operation) -> None:
        graph, outer = self.graph, self.graph.node_device
        graph.origin, graph.node_device = node.origin, node.device or outer
        self.bind(node.outputs, self._outputs(node, [self.values[id(x)] for x in node.inputs]))
        graph.node_device = outer

    def _outputs(self, node: Operation, inputs: list[SymbolicTensor]) -> Sequence[SymbolicTensor]:
        kind = node.type
        if kind == "Const":
            return [self._constant(node.attrs["value"], node.outputs[0].dtype)]
        if self._keeps_stand_ins and STAND_IN in node.attrs:
            fake = raw.FakeParam(dtype=node.outputs[0].dtype, shape=node.outputs[0].shape)
            fake.contents = node.outputs[0].contents
            return [fake]
        if kind in _IDENTITIES or kind == "NoOp":
            return inputs
        if kind == "ReadVariableOp":
            return [self._read(node, inputs[0])]
        if kind in IFS or kind in CASES:
            return self._choice(node, inputs)
        if kind in LOOPS:
            return self._loop(node, inputs)
        if kind in _UPDATES and self._is_optimizer_step(*inputs):
            return self._update(node, *inputs)
        steps = _unrolled(node, inputs) if node.definition.unrolling_rule else None
        if steps is not None:
            return self._inline(steps, inputs)
        shareable = inputs and node.outputs and all(map(holds_plain_values, node.outputs))
        if not shareable or has_effect(node):
            return self._copy(node, inputs, node.attrs).outputs
        key = work_key(node.definition, inputs, node.attrs)
        if is_accelerator(self.graph.node_device):
            key = key, self.graph.node_device  # Each replica does its own work.
        if key not in self._done:
            copy = self._copy(node, inputs, node.attrs)
            values = folded(copy)
            if values is None:
                self._done[key] = self.rewritten(copy, [0] * len(copy.outputs))
            else:
                self._done[key] = list(map(self._constant, values, [x.dtype for x in copy.outputs]))
        return self._done[key]

    def _copy(
        self,
        node: Operation,
        inputs: list[SymbolicTensor],
        attrs: Attrs,
        kept: list[int] | None = None,
    ) -> Operation:
        copy = self.graph.add_node(node.definition, inputs, attrs, node.name, node.origin)
        before = node.outputs if kept is None else only(node.outputs, kept)
        for old, new in zip(before, copy.outputs, strict=True):
            if new.contents is None and old.contents is not None:
                new.contents = old.contents
        if has_effect(copy, Effect.WRITES):
            self._variables.forget_what_changes(copy)
        return copy

    def release(self, node: Operation, spare: Sequence[SymbolicTensor]) -> None:
        """Nothing to do: only pure nodes are replaced, and those drop out when unread."""

    def _read(self, node: Operation, handle: SymbolicTensor) -> SymbolicTensor:
        value = self._variables.get(handle)
        is_fresh = variables.STARTS_UPDATE in node.attrs  # Another thread may have assigned since.
        if is_fresh or value is None or value.dtype is not node.outputs[0].dtype:
            (value,) = self._copy(node, [handle], node.attrs).outputs
            self._variables.remember(handle, value)
        return value

    def _is_optimizer_step(self, handle: SymbolicTensor, change: SymbolicTensor) -> bool:
        # A counter or an accumulator that threads share is not read first, and stays atomic.
        old = self._variables.get(handle)
        if old is None or old.dtype is not change.dtype or change.dtype not in _FUSED_TYPES:
            return False
        return old.shape.sizes == change.shape.sizes and (old.shape.num_elements() or 0) > 1

    def _update(
        self, node: Operation, handle: SymbolicTensor, change: SymbolicTensor
    ) -> Sequence[SymbolicTensor]:
        """Spell out `+=` or `-=`, so that it fuses with the ops that compute the change."""
        old = raw.ReadVariableOp(handle, dtype=change.dtype)
        old.shape = change.shape
        old.op.attrs[variables.STARTS_UPDATE] = True
        assignment = raw.AssignVariableOp(handle, getattr(raw, _UPDATES[node.type])(old, change))
        self._variables.forget_what_changes(assignment)
        return ()

    def _inline(self, function: Function, args: Sequence[SymbolicTensor]) -> list[SymbolicTensor]:
        outer, self.values = self.values, {}
        self.old_uses.update([id(x) for node in function.nodes for x in node.inputs])
        self.old_uses.update(map(id, function.outputs))
        self.bind(function.inputs, args)
        for node in function.nodes:
            self.visit(node)
        inner, self.values = self.values, outer
        return [inner[id(x)] for x in function.outputs]

    def _cleaned(self, function: Function, facts: Sequence[Facts]) -> Function:
        return clean_up(function, facts, self._keeps_stand_ins)

    def _read_outputs(self, node: Operation) -> list[int]:
        return [index for index, x in enumerate(node.outputs) if self.old_uses[id(x)]]

    def _choice(self, node: Operation, inputs: list[SymbolicTensor]) -> Sequence[SymbolicTensor]:
        attrs, (selector, *args) = node.attrs, inputs
        is_if = node.type in IFS
        branches = [attrs["else_branch"], attrs["then_branch"]] if is_if else attrs["branches"]
        known = static_value(selector)
        if known is not None and known.ndim == 0 and (not is_if or known.dtype == bool):
            return self._inline(branches[int(known) if 0 <= known < len(branches) else -1], args)
        facts, kept = list(map(Facts.about, args)), self._read_outputs(node)
        branches = tuple(self._cleaned(narrowed(branch, None, kept), facts) for branch in branches)
        changed: dict[str, Any] = {"branches": branches}
        if is_if:
            changed = {"else_branch": branches[0], "then_branch": branches[1]}
        copy = self._copy(node, inputs, with_outputs(attrs, "Tout", kept) | changed, kept)
        outputs = [selector] * len(node.outputs)  # Nothing reads those that stay so.
        for index, output in enumerate(copy.outputs):
            shapes = [branch.outputs[index].shape for branch in branches]
            output.shape = functools.reduce(TensorShape.most_specific_compatible_shape, shapes)
            outputs[kept[index]] = output
        return outputs

    def _loop(self, node: Operation, inputs: list[SymbolicTensor]) -> Sequence[SymbolicTensor]:
        cond, old = node.attrs["cond"], node.attrs["body"]
        kept = live_variables(cond, old, self._read_outputs(node))
        cond, old, args = narrowed(cond, kept, None), narrowed(old, kept, kept), only(inputs, kept)
        fixed = [_passed_through(y) is x for x, y in zip(old.inputs, old.outputs, strict=True)]
        facts = [Facts.about(x) if f else Facts(x.shape) for x, f in zip(args, fixed, strict=True)]
        while True:
            # Suppose that shapes stay as they start, and withdraw that where the body disagrees.
            body, is_settled = self._cleaned(old, facts), True
            for index, (x, y) in enumerate(zip(old.inputs, body.outputs, strict=True)):
                supposed = facts[index].shape
                if not x.shape.is_subtype_of(supposed) and not y.shape.is_subtype_of(supposed):
                    facts[index], is_settled = Facts(), False
            if is_settled:
                break
        attrs = with_outputs(node.attrs, "T", kept) | {
            "cond": self._cleaned(cond, facts),
            "body": body,
        }
        outputs = list(inputs)
        for index, output in enumerate(self._copy(node, args, attrs, kept).outputs):
            output.shape = body.inputs[index].shape
            outputs[kept[index]] = args[index] if fixed[index] else output
        return outputs
