"""Branches and loops inside a plan. All that they carry must keep one shape."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._engine.backends.cpu import lists
from headrace._engine.backends.cpu.hoisting import hoist_from_loop
from headrace._engine.backends.cpu.layout import can_replace, is_whole, lifetimes
from headrace._engine.backends.cpu.lists import LIST_VALUES, DenseList, SparseList
from headrace._engine.backends.cpu.lowering import Buffer, Builder, Instruction, Storage
from headrace._engine.backends.cpu.values import Handle, require
from headrace._engine.compiler.cleanup import CASES, IFS, LOOPS
from headrace._engine.compiler.pipeline import specialize
from headrace._engine.core import dtypes
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import Effect

if TYPE_CHECKING:
    from headrace._engine.backends.cpu.translator import Translator


def written_inputs(node: Operation) -> set[int]:
    """The positions of the resource inputs that a node may change."""
    handles = [i for i, tensor in enumerate(node.inputs) if tensor.dtype is dtypes.resource]
    if not handles or node.effect < Effect.WRITES:
        return set()
    if node.type not in CONTROL_RULES:
        return set(handles)
    first, written = int(node.type not in LOOPS), set()
    for function in node.functions():
        ids = written_handles(function)
        written |= {first + i for i, tensor in enumerate(function.inputs) if id(tensor) in ids}
    return written


def written_handles(function: Function) -> set[int]:
    """The ids of the resource tensors that a function's nodes may change."""
    return {id(node.inputs[i]) for node in function.nodes for i in written_inputs(node)}


def _for_shapes(function: Function, args: Sequence[Any]) -> Function:
    shapes = [value.shape if isinstance(value, Buffer) else None for value in args]
    return specialize(function, shapes)


def _truth(b: Builder, value: Any) -> Buffer:
    require(isinstance(value, Buffer))
    if value.shape:
        return b.constant(value.size > 0)
    if value.dtype is not dtypes.bool:
        zero = b.constant(np.zeros((), value.dtype.numpy), value.dtype)
        require(value := b.lower("NotEqual", [value, zero]))
    return value


def _borrowed(args: Sequence[Any], is_read_later: bool = False) -> list[Any]:
    """Arguments for a function that may not run. It can change a list that no one else needs."""
    own = {
        id(x): DenseList(x.kind, x.memory, x.length, int(is_read_later or x.readers > 0))
        for x in args
        if isinstance(x, DenseList)
    }
    return [own.get(id(x), x) for x in args]


def _new_like(b: Builder, like: Buffer, level: int) -> Buffer:
    buffer = b.allocate(like.shape, like.dtype)
    buffer.storage.level = level
    return buffer


def _require_like(value: Any, like: Buffer) -> None:
    require(isinstance(value, Buffer) and value.shape == like.shape and value.dtype is like.dtype)


def _merge(b: Builder, values: Sequence[Any], each_branch: Callable[[], Iterator[int]]) -> Any:
    """One value for what each branch gives, with copies at the branches' ends if they differ."""
    first = values[0]
    if all(value is first for value in values):
        return first
    if isinstance(first, Buffer):
        merged = _new_like(b, first, len(b.loops))
        for branch in each_branch():
            _require_like(values[branch], first)
            b.copy(values[branch], merged)
        return merged
    require(all(isinstance(value, LIST_VALUES) for value in values))
    dense = [lists.dense(b, values[branch]) for branch in each_branch()]
    length = dense[0].length if len({each.length for each in dense}) == 1 else None
    if all(each.memory is dense[0].memory for each in dense):
        return DenseList(first.kind, first.memory, length)
    target = lists.new_list(b, first.kind, length)
    for branch in each_branch():
        lists.copy_list(b, dense[branch], target)
    return target


def _choose(
    t: Translator, tests: Sequence[Buffer], branches: Sequence[Function], args: Sequence[Any]
) -> list[Any]:
    """Run the first branch whose test is true, or else the last."""
    b = t.builder
    for test, branch in zip([*tests, None], branches, strict=True):
        if test is not None and test.value is None:
            break
        if test is None or test.value:
            return t.call(_for_shapes(branch, args), args)
    outer, before, scatters = b.instructions, t.variables, len(t.scattered)
    codes: list[list[Instruction]] = [[] for _ in branches]

    def each_branch() -> Iterator[int]:
        for index, code in enumerate(codes):
            b.instructions = code
            yield index
        b.instructions = outer

    results, states = [], []
    for index in each_branch():
        t.variables = before.copy()
        results.append(t.call(_for_shapes(branches[index], args), _borrowed(args)))
        states.append(t.variables)
    require(len(t.scattered) == scatters)  # Merging the branches would copy the variable.
    outputs = [_merge(b, column, each_branch) for column in zip(*results, strict=True)]
    t.variables = {
        handle: _merge(b, [state.get(handle, handle.initial) for state in states], each_branch)
        for handle in {handle: None for state in states for handle in state}
    }
    assigned = [h for h, value in t.variables.items() if value is not before.get(h, h.initial)]
    require(not assigned or not any(map(_has_assertion, codes)))
    for test, code in zip(tests, codes, strict=False):
        b.emit("if", [], [test], [])
        outer += _without_marks(code)
        b.emit("else", [], [], [])
    outer += _without_marks(codes[-1])
    for _ in tests:
        b.emit("end_if", [], [], [])
    for handle in assigned:
        t.assign(handle, t.variables[handle])
    # Lists that share memory must be one value, which counts all their readers.
    by_memory = {x.memory: x for x in args if isinstance(x, DenseList) and x.readers}
    return [by_memory.setdefault(x.memory, x) if isinstance(x, DenseList) else x for x in outputs]


def _has_assertion(code: list[Instruction]) -> bool:
    """Exactly the assignments before a failed one must hold, which Python control flow ensures."""
    return any(instruction.kernel == "check" for instruction in code)


def _without_marks(code: list[Instruction]) -> list[Instruction]:
    """Assignments count only once a branch or an iteration is complete."""
    return [instruction for instruction in code if instruction.kernel != "assigned"]


def _lower_if(t: Translator, node: Operation, inputs: list[Any]) -> list[Any]:
    branches = node.attrs["then_branch"], node.attrs["else_branch"]
    return _choose(t, [_truth(t.builder, inputs[0])], branches, inputs[1:])


def _lower_case(t: Translator, node: Operation, inputs: list[Any]) -> list[Any]:
    b, index, branches = t.builder, inputs[0], node.attrs["branches"]
    require(isinstance(index, Buffer) and index.shape == ())
    tests = [b.lower("Equal", [index, b.constant(np.int32(i))]) for i in range(len(branches) - 1)]
    require(all(tests))
    return _choose(t, tests, branches, inputs[1:])


def _carry_buffers(b: Builder, pairs: list[tuple[Buffer, Buffer]]) -> None:
    """End an iteration by moving each new value to its home, or by computing it there at once."""
    body, homes = b.instructions, {home.storage for home, _ in pairs}
    pairs = [(home, new) for home, new in pairs if new is not home]
    # Values that trade places are first moved aside.
    pairs = [(home, b.copy(new) if new.storage in homes else new) for home, new in pairs]
    spans = lifetimes(body, outside=homes)
    written = {buffer.storage for instruction in body for buffer in instruction.writes}
    moves: dict[Storage, Storage] = {}
    for home, new in pairs:
        old, storage = home.storage, new.storage
        if storage in moves or storage not in written or storage.level < len(b.loops):
            continue
        last_read, first_write = spans.get(old, (-1, -1))[1], spans[storage][0]
        is_free = last_read < first_write
        if last_read == first_write:
            is_free = can_replace(body[last_read], old, storage)
        if is_free and is_whole(new):
            moves[storage] = old
    for buffer in [x for each in body for x in each.reads + each.writes] + [x for _, x in pairs]:
        buffer.storage = moves.get(buffer.storage, buffer.storage)
    for home, new in pairs:
        if new.storage is not home.storage:
            b.copy(new, home)


def _carry_lists(b: Builder, pairs: list[tuple[DenseList, Any]]) -> None:
    homes = {home.memory for home, _ in pairs}
    for home, value in pairs:
        new = lists.dense(b, value)
        if new.memory is not home.memory:
            require(new.memory not in homes)
            lists.copy_list(b, new, home)


class _Loop:
    """A While node, as `if test: loop: body; test`. What it carries lives in "home" buffers."""

    def __init__(self, t: Translator, node: Operation, inputs: list[Any]) -> None:
        self.t, self.b, self.node = t, t.builder, node
        self.depth = len(self.b.loops) + 1
        self.cond, self.body = (_for_shapes(node.attrs[name], inputs) for name in ("cond", "body"))
        self.written = {inputs[position]: None for position in sorted(written_inputs(node))}
        # A loop that waits for another thread to change a variable must read it anew each time.
        require(self.cond.effect <= (Effect.READS if self.written else Effect.NONE))
        pairs = enumerate(zip(self.body.inputs, self.body.outputs, strict=True))
        changing = [index for index, (x, y) in pairs if x is not y]
        self.buffers = [index for index in changing if isinstance(inputs[index], Buffer)]
        self.lists = [index for index in changing if not isinstance(inputs[index], Buffer)]
        self.state: list[Any] = [
            lists.dense(self.b, x) if isinstance(x, SparseList) else x for x in inputs
        ]
        self.variables: dict[Handle, Buffer] = {}

    def lower(self) -> list[Any]:
        b, state = self.b, self.state
        self._enter()
        lengths = {index: state[index].length for index in self.lists}
        for index in self.lists:
            state[index].length = object()
        b.emit("if", [], [self._test()], [])
        outer, b.instructions = b.instructions, []
        b.loops.append(self.node)
        results = self._iterate()
        b.emit("end_loop", [], [self._test()], [])
        b.loops.pop()
        once, repeated = hoist_from_loop(_without_marks(b.instructions), self.depth)
        b.instructions = outer
        outer += once
        b.emit("loop", [], [], [])
        outer += repeated
        b.emit("end_if", [], [], [])
        # From here on, what the loop left behind changes no more often than the code around it.
        homes = [*[state[index] for index in self.buffers], *self.variables.values()]
        for buffer in homes + [x for instruction in repeated for x in instruction.writes]:
            buffer.storage.level = min(buffer.storage.level, self.depth - 1)
        for index, length in lengths.items():
            if getattr(results[index], "length", None) is state[index].length:
                state[index].length = length
        return state

    def _enter(self) -> None:
        b, state = self.b, self.state
        fixed = [x for i, x in enumerate(state) if isinstance(x, DenseList) and i not in self.lists]
        for value in fixed:
            value.readers += 1  # It may be a carried list too.
        for index in self.lists:
            state[index] = lists.owned(b, state[index])
        for value in fixed:
            value.readers -= 1
        for index in self.buffers:
            state[index] = b.copy(state[index], _new_like(b, state[index], self.depth))
        for handle in self.written:
            held = self.t.read(handle)
            self.variables[handle] = b.copy(held, _new_like(b, held, self.depth))
            self.t.assign(handle, self.variables[handle])

    def _test(self) -> Buffer:
        return _truth(self.b, self.t.call(self.cond, _borrowed(self.state, is_read_later=True))[0])

    def _iterate(self) -> list[Any]:
        b, t, state = self.b, self.t, self.state
        args = _borrowed(state, is_read_later=True)
        for index in self.lists:
            args[index].readers = 0
        results = t.call(self.body, args)
        require(not self.written or not _has_assertion(b.instructions))
        _carry_lists(b, [(state[index], results[index]) for index in self.lists])
        pairs = [(state[index], results[index]) for index in self.buffers]
        pairs += [(home, t.read(handle)) for handle, home in self.variables.items()]
        for home, new in pairs:
            _require_like(new, home)
        _carry_buffers(b, pairs)
        t.variables.update(self.variables)
        return results


CONTROL_RULES: dict[str, Callable[[Translator, Operation, list[Any]], list[Any]]] = {
    **dict.fromkeys(IFS, _lower_if),
    **dict.fromkeys(CASES, _lower_case),
    **dict.fromkeys(LOOPS, lambda t, node, inputs: _Loop(t, node, inputs).lower()),
}
