"""Splits a function into parts that each run on one device: compiled there, or on the host."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._engine.backends.cpu.interpreter import Interpreter, Step
from headrace._engine.backends.xla.devices import jax_device
from headrace._engine.backends.xla.programs import Compiled, prepared
from headrace._engine.backends.xla.translator import NO_RULE, NotCompilable, rule_for
from headrace._engine.compiler.cleanup import CONTROL_FLOW, IFS, LOOPS
from headrace._engine.core import dtypes
from headrace._engine.core.devices import is_accelerator
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.hooks import Runner
from headrace._engine.core.origin import Origin, located
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs
from headrace._engine.ops.control_flow import is_true

if TYPE_CHECKING:
    from headrace._engine.backends.placing import Policy

# A place is the name of a device that XLA compiles for, or one of these:
_HOST = "host"  # The CPU back end.
_ALONE = "alone"  # A node that Python runs, and that hands device arrays on as they are.
_Group = tuple[str, list[Operation]]


def runner_for(function: Function, policy: Policy) -> Runner:
    """A callable on arrays of the host or of any device."""
    function = prepared(function)
    if policy.is_whole:
        return _compiled(function, policy.default)
    partition = _Partition(policy)
    if not policy.is_soft:
        problems = [(node, NO_RULE) for node in partition.misplaced(function)]
        if problems:
            raise NotCompilable.listing(function.name, problems)
    return partition.runner(function)


def _compiled(function: Function, name: str, only_sizes: bool = False) -> Compiled:
    return Compiled(function, jax_device(name), is_accelerator(name), only_sizes)


def device_kernel(op: OpDef, attrs: Attrs, origin: Origin | None) -> Runner:
    """The kernel of an op that `takes_device_arrays`, with no conversion on either side."""
    assert op.kernel_rule is not None
    kernel, signature = op.kernel_rule.bind(attrs, origin), op.signature

    def run(arrays: Sequence[Any]) -> list[Any]:
        try:
            return signature.flatten_outputs(kernel(*signature.group_inputs(arrays, attrs)))
        except (ValueError, TypeError, NotImplementedError) as error:
            raise located(error, op.name, origin) from None

    return run


def _on_host(function: Function) -> Runner:
    return lambda arrays: function.run(list(map(np.asarray, arrays)))


def _computes_text(node: Operation) -> bool:
    texts = [x for x in (*node.inputs, *node.outputs) if x.dtype is dtypes.string]
    return any(text.op.type != "Const" for text in texts)


def _inner_nodes(node: Operation) -> list[Operation]:
    functions = node.functions() if node.type in CONTROL_FLOW else ()
    return [inner for each in functions for inner in each.nodes if inner.type != "Const"]


def _passes_arrays(node: Operation) -> bool:
    return node.definition.takes_device_arrays or any(map(_passes_arrays, _inner_nodes(node)))


class _Partition:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._named = policy, dict(policy.named)
        self.is_soft = policy.is_soft

    def _wanted(self, node: Operation) -> str:
        policy = self._policy
        name = self._named.get(node.device, policy.default)
        if node.device not in self._named and "CPU" in node.device.upper():
            return policy.default if policy.compiles_host else _HOST
        return name if is_accelerator(name) or policy.compiles_host else _HOST

    def _insists(self, node: Operation) -> bool:
        policy = self._policy
        is_asked = policy.is_chosen or node.device in self._named
        return not policy.is_soft and is_asked and is_accelerator(self._wanted(node))

    def misplaced(self, function: Function) -> list[Operation]:
        """The nodes that must run on an accelerator, but have no lowering."""
        found = []
        for node in function.nodes:
            is_exempt = node.type in ("Const", "VarHandleOp") or node.definition.takes_device_arrays
            if not is_exempt and rule_for(node) is None and self._insists(node):
                found.append(node)
            for inner in node.functions() if node.type in CONTROL_FLOW else ():
                found += self.misplaced(inner)
        return found

    def _within(self, node: Operation) -> _Partition:
        """A branch or a body is by default where its node is."""
        wanted = self._wanted(node)
        default = "CPU" if wanted == _HOST else wanted
        return _Partition(self._policy._replace(default=default))

    def _place(self, node: Operation, is_inner: bool = False) -> str:
        if _passes_arrays(node):
            return _ALONE
        # A text that came from the host would be a constant, with a program for each of its values.
        wanted, has_text = self._wanted(node), not is_inner and _computes_text(node)
        if node.type in CONTROL_FLOW:
            inner = self._within(node)
            places = {wanted, *[inner._place(each, True) for each in _inner_nodes(node)]}
            if len(places) > 1 or (wanted != _HOST and has_text):
                return _fallback(node)
        return _HOST if rule_for(node) is None or has_text else wanted

    def runner(self, function: Function) -> Runner:
        """Each node joins the first group of its place that comes after all that it must follow."""
        groups: list[_Group] = [(_HOST, [])]
        position: dict[Operation, int] = {}
        last_effect = last_check = 0
        for node in function.nodes:
            if node.type == "Const":
                continue
            place, has_effect = self._place(node), node.effect and node.type != "VarHandleOp"
            first = max([position.get(x.op, 0) for x in node.inputs], default=0)
            first = max(first, last_effect if has_effect else last_check if node.inputs else 0)
            fitting = (i for i in range(first, len(groups)) if groups[i][0] == place != _ALONE)
            position[node] = index = next(fitting, len(groups))
            if index == len(groups):
                groups.append((place, []))
            groups[index][1].append(node)
            last_effect = index if has_effect else last_effect
            last_check = index if node.type == "Assert" else last_check
        return self._sequence(function, groups)

    def _sequence(self, function: Function, groups: list[_Group]) -> Runner:
        constants = {
            id(n.outputs[0]): n.attrs["value"] for n in function.nodes if n.type == "Const"
        }
        needed, steps = set(map(id, function.outputs)), []
        targets = set(function.targets)
        for place, nodes in reversed(groups):
            if place == _ALONE:
                steps.append(Step(self._alone(nodes[0]), nodes[0].inputs, nodes[0].outputs))
            elif nodes:
                own = constants.keys() | {id(x) for node in nodes for x in node.outputs}
                inputs = {id(x): x for node in nodes for x in node.inputs if id(x) not in own}
                outputs = [x for node in nodes for x in node.outputs if id(x) in needed]
                kept = [node for node in nodes if node in targets]
                part = Function(function.name, function.graph, [*inputs.values()], outputs, kept)
                run = _on_host(part) if place == _HOST else _Attempt(self, part, place)
                steps.append(Step(run, part.inputs, outputs))
            needed.update(id(x) for node in nodes for x in node.inputs)
        return Interpreter(function.inputs, steps[::-1], function.outputs, constants)

    def split(self, part: Function, place: str, error: NotCompilable) -> Runner:
        """Cut a part at a node that did not compile. Sizes that it needs then become arguments."""
        nodes = [node for node in part.nodes if node.type != "Const"]
        if error.first not in nodes:
            return _on_host(part)
        at = nodes.index(error.first)
        if at:
            return self._sequence(part, [(place, nodes[:at]), (place, nodes[at:])])
        if self._insists(error.first):
            raise error
        return self._sequence(part, [(_fallback(nodes[0]), nodes[:1]), (place, nodes[1:])])

    def _alone(self, node: Operation) -> Runner:
        attrs, inner = node.attrs, self._within(node)
        if node.type not in CONTROL_FLOW:
            return device_kernel(node.definition, attrs, node.origin)
        if node.type in LOOPS:
            test, step = inner.runner(attrs["cond"]), inner.runner(attrs["body"])

            def loop(values: Sequence[Any]) -> Sequence[Any]:
                while is_true(np.asarray(test(values)[0])):
                    values = step(values)
                return values

            return loop
        is_if = node.type in IFS
        functions = [attrs["else_branch"], attrs["then_branch"]] if is_if else attrs["branches"]
        branches = list(map(inner.runner, functions))

        def choose(values: Sequence[Any]) -> Sequence[Any]:
            index = is_true(np.asarray(values[0])) if is_if else np.asarray(values[0]).item()
            return branches[index if 0 <= index < len(branches) else -1](values[1:])

        return choose


def _fallback(node: Operation) -> str:
    """Python steps through control flow, unless it works on lists, which only the host passes."""
    has_lists = any(inner.type.startswith("TensorList") for inner in _inner_nodes(node))
    return _ALONE if node.type in CONTROL_FLOW and not has_lists else _HOST


class _Attempt:
    """A part that is one program until some node of it turns out not to compile."""

    def __init__(self, partition: _Partition, part: Function, place: str) -> None:
        self._partition, self._part, self._place = partition, part, place
        self._whole = _compiled(part, place, only_sizes=partition.is_soft)
        self._pieces: Runner | None = None

    def __call__(self, arrays: Sequence[Any]) -> Sequence[Any]:
        if self._pieces is None:
            try:
                return self._whole(arrays)
            except NotCompilable as error:
                self._pieces = self._partition.split(self._part, self._place, error)
        return self._pieces(arrays)
