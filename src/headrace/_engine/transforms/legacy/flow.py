"""Finds the loops and branches that Enter, Exit, Switch and Merge nodes describe.

A Switch makes one of its two outputs *dead*, and so is whatever reads a dead tensor, up to a
Merge. So each tensor has a *guard*: the values of predicates under which it is alive. A loop is a
*frame*: the nodes between Enter and Exit, which count as one step of the frame around them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from headrace._engine.core import errors
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import Effect
from headrace._engine.core.tensor import SymbolicTensor

MAX_NESTING = 64  # Of functions, branches and loops within each other.
SWITCHES, MERGES, ENTERS, EXITS, BACK_EDGES = (
    frozenset({name, f"Ref{name}"})
    for name in ("Switch", "Merge", "Enter", "Exit", "NextIteration")
)
FLOW_OPS = SWITCHES | MERGES | ENTERS | EXITS | BACK_EDGES | {"LoopCond", "ControlTrigger"}
ALIASES = (FLOW_OPS - MERGES) | {"Identity", "RefIdentity", "NoOp"}  # They compute nothing.

# Pairs of a predicate's number and its value. A predicate's own guard has only lower numbers.
Guard = frozenset[tuple[int, bool]]
ALWAYS: Guard = frozenset()


def malformed(node: Operation, problem: str) -> errors.OpError:
    """The error for control flow that makes no sense."""
    return errors.InvalidArgumentError.of(f"{node.type} {node.name!r} {problem}")


def check_nesting(node: Operation, depth: int) -> None:
    """Refuse loops or branches that lie deeper than any real model's."""
    if depth > MAX_NESTING:
        raise errors.ResourceExhaustedError.of(
            f"{node.name!r} exceeds the limit of {MAX_NESTING} nested loops or branches."
        )


class Step:
    """A node, or a whole loop, as its frame sees it."""

    guard = ALWAYS
    choices: Sequence[Guard] = ()  # For the Merge of a branch: the guard of each input.

    def __init__(self, node: Operation, frame: Frame | None) -> None:
        self.node = node
        self.frame = frame
        self.inputs: list[SymbolicTensor] = []
        self.controls: list[Operation] = []
        self.outputs = node.outputs
        self.effect = Effect.NONE
        self.data: list[Step] = []  # The steps of the same frame that make the inputs,
        self.after: list[Step] = []  # and those that control edges come from.


class Frame(Step):
    """A loop. The whole function is a frame too, which has no frame around it."""

    def __init__(self, node: Any, frame: Frame | None) -> None:
        super().__init__(node, frame)
        self.depth: int = 0 if frame is None else frame.depth + 1
        self.outputs = []
        self.steps: list[Step] = []
        self.merges: list[Step] = []  # The loop variables.
        self.exits: list[Step] = []
        self.test: Step | None = None
        self.children: dict[str, Frame] = {}


def is_back_edge(tensor: SymbolicTensor) -> bool:
    """Whether a tensor is a loop variable's value for the next round."""
    return tensor.op.type in BACK_EDGES


def _covers_all_cases(guards: Sequence[Guard]) -> bool:
    if not guards or ALWAYS in guards:
        return bool(guards)
    number = min(guards[0])[0]
    return all(
        _covers_all_cases([g - {(number, value)} for g in guards if (number, not value) not in g])
        for value in (False, True)
    )


class Flow:
    """The frames of a function, with their steps in an order to run them in, and the guards."""

    def __init__(self, function: Function) -> None:
        self.fed = {id(tensor) for tensor in function.inputs}
        self.root = Frame(function.nodes[0], None)
        self.steps: dict[Operation, Step] = {}
        self.predicates: list[SymbolicTensor] = []
        self.references: set[int] = set()  # The ids of the tensors that stand for a variable.
        self._numbers: dict[int, int] = {}
        self._guards: dict[int, Guard] = {}
        self._present = set(function.nodes)
        for node in function.nodes:
            self._place(node)
        wanted = [tensor.op for tensor in function.outputs if id(tensor) not in self.fed]
        for node in wanted + function.targets:
            if node in self.steps and self._frame_after(node) is not self.root:
                raise malformed(node, "is inside a loop, so it cannot be fetched.")
        self._connect(self.root)

    def guard_of(self, tensor: SymbolicTensor) -> Guard:
        """When a tensor is alive, within one round of its frame."""
        return self._guards.get(id(tensor), ALWAYS)

    def _frame_after(self, node: Operation) -> Any:
        frame: Any = self.steps[node].frame
        return frame.frame if node.type in EXITS else frame

    def _place(self, node: Operation) -> None:
        inputs = [tensor for tensor in node.inputs if id(tensor) not in self.fed]
        is_loop_variable = node.type in MERGES and any(map(is_back_edge, inputs))
        if is_loop_variable:
            inputs = [tensor for tensor in inputs if not is_back_edge(tensor)]
        controls = [control for control in node.control_inputs if control in self._present]
        frame = self.root
        for source in [tensor.op for tensor in inputs] + controls:
            if source not in self.steps:
                raise malformed(node, f"is in a cycle with {source.name!r}.")
            if (other := self._frame_after(source)).depth > frame.depth:
                frame = other
        if node.type in ENTERS:
            name = node.attrs["frame_name"]
            if name not in frame.children:
                frame.children[name] = Frame(node, frame)
            frame = frame.children[name]
            check_nesting(node, frame.depth)
        step = self.steps[node] = Step(node, frame)
        step.inputs, step.controls, step.effect = inputs, controls, node.effect
        frame.steps.append(step)
        outputs = node.definition.signature.outputs
        is_alias = node.type in ALIASES and node.inputs
        if id(node.inputs[0]) in self.references if is_alias else outputs and outputs[0].is_ref:
            self.references.update(map(id, node.outputs))
        if is_loop_variable or node.type in EXITS or node.type == "LoopCond":
            if frame.frame is None:
                raise malformed(node, "belongs to a loop that nothing enters.")
            if is_loop_variable:
                frame.merges.append(step)
            elif node.type == "LoopCond":
                if frame.test is not None:
                    raise malformed(node, "is the second test of its loop.")
                frame.test = step
            else:
                frame.frame.steps += [] if frame.exits else [frame]
                frame.exits.append(step)
                frame.outputs += node.outputs

    def _seen_from(self, frame: Frame, node: Operation) -> Step | None:
        """The step of a frame that holds a node, or None if it comes from outside."""
        step = self.steps[node]
        if step.frame is frame:
            return step
        return step.frame if node.type in EXITS and self._frame_after(node) is frame else None

    def _connect(self, frame: Frame) -> None:
        """Link the steps of a frame, and note what it takes from outside."""
        for step in frame.steps:
            if isinstance(step, Frame):
                self._connect(step)
            frame.effect = max(frame.effect, step.effect)
            for tensor in step.inputs:
                source = self._seen_from(frame, tensor.op)
                frame.inputs += [tensor] * (source is None)
                step.data += [] if source is None else [source]
            for control in step.controls:
                source = self._seen_from(frame, control)
                frame.controls += [control] * (source is None)
                step.after += [] if source is None else [source]
        if frame is self.root and (frame.inputs or frame.controls):
            outside = frame.inputs[0].op if frame.inputs else frame.controls[0]
            raise malformed(outside, "is used outside its loop without an Exit.")
        frame.steps = _dependencies_first(frame.steps)
        for step in frame.steps:
            self._set_guards(frame, step)

    def _predicate(self, tensor: SymbolicTensor) -> SymbolicTensor:
        while tensor.op.type == "Identity" and id(tensor) not in self.fed:
            tensor = tensor.op.inputs[0]
        return tensor

    def _number(self, predicate: SymbolicTensor) -> int:
        if id(predicate) not in self._numbers:
            self._numbers[id(predicate)] = len(self.predicates)
            self.predicates.append(predicate)
        return self._numbers[id(predicate)]

    def _set_guards(self, frame: Frame, step: Step) -> None:
        # What enters from outside has no guard yet, since inner frames come first.
        node, kind = step.node, "" if isinstance(step, Frame) else step.node.type
        if kind in MERGES and step not in frame.merges:
            step.choices = [self.guard_of(tensor) for tensor in node.inputs]
            guard = step.guard = frozenset.intersection(*step.choices)
            if not _covers_all_cases([choice - guard for choice in step.choices]):
                guard |= {(self._number(node.outputs[1]), True)}  # Alive if it has an index.
        elif kind == "ControlTrigger":
            return
        else:
            guards = [*map(self.guard_of, step.inputs), *map(self._passed_on, step.after)]
            guard = step.guard = ALWAYS.union(*guards)
        check_nesting(node, len(guard))
        for tensor in step.outputs:
            if id(tensor) not in self.fed:
                self._guards[id(tensor)] = guard
        if kind in SWITCHES and (test := self._predicate(node.inputs[1])).op.type != "LoopCond":
            for value, tensor in zip((False, True), step.outputs, strict=True):
                if id(tensor) not in self.fed:
                    self._guards[id(tensor)] = guard | {(self._number(test), value)}

    def _passed_on(self, step: Step) -> Guard:
        """The guard that a control edge from a step carries."""
        return self.guard_of(step.outputs[1]) if step.choices else step.guard

    def part(self, loop: Frame, roots: Iterable[Step], done: Iterable[Step] = ()) -> list[Step]:
        """The steps of a loop that compute `roots` from its variables, after `done` has run."""
        variables, done = set(loop.merges), set(done)
        found: set[Step] = set()
        pending = list(roots)
        while pending:
            step = pending.pop()
            if step in found or step in variables:
                continue
            if step in done and step.effect and step.node.type != "ReadVariableOp":
                raise errors.UnimplementedError.of(
                    f"{step.node.type} {step.node.name!r} has an effect, and both the condition "
                    "and the body of its loop use its result."
                )
            found.add(step)
            pending += [source for source in step.data if source is not loop.test]
            pending += [source for source in step.after if source not in done]
        return [step for step in loop.steps if step in found]


def _dependencies_first(steps: list[Step]) -> list[Step]:
    """A loop can need steps that were added after its first Exit, as its gradient's are."""
    ordered: dict[Step, None] = {}
    entered: set[Step] = set()
    stack = [(step, False) for step in reversed(steps)]
    while stack:
        step, ready = stack.pop()
        if ready:
            ordered[step] = None
        elif step not in ordered:
            if step in entered:
                raise malformed(step.node, "is in a cycle through the result of a loop.")
            entered.add(step)
            stack.append((step, True))
            stack += [(source, False) for source in step.data + step.after if source not in ordered]
    return list(ordered)
