"""Lowers ops on scalars to the one-element kernels of native/scalars.cpp."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from headrace import _native
from headrace._engine.backends.cpu.assembler import may_fail
from headrace._engine.backends.cpu.lowering import Buffer, Builder, Instruction, Storage
from headrace._engine.backends.cpu.single_op import lower_op
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs

_SAME_AS = {"Add": "AddV2", "Select": "SelectV2"}


def _kernel_name(op: OpDef, attrs: Attrs) -> str | None:
    """A cast's kernel is named after the dtype that it gives."""
    if op.name == "Cast":
        name = f"scalar_{attrs['DstT'].name}_{attrs['SrcT'].name}"
        return name if _native.has_kernel(name) and not attrs["Truncate"] else None
    name = f"scalar_{_SAME_AS.get(op.name, op.name)}_{getattr(attrs.get('T'), 'name', 'bool')}"
    return name if _native.has_kernel(name) else None


def _lower_step(b: Builder, op: OpDef, inputs: Sequence[Buffer], attrs: Attrs) -> Any:
    name = None if any(buffer.shape for buffer in inputs) else _kernel_name(op, attrs)
    if name is None:
        return None
    result = b.allocate((), op.signature.output_dtypes(attrs)[0])
    b.emit(name, [], inputs, [result], in_place=True)
    return [result]


def without_idle_counters(code: list[Instruction], leaving: Iterable[Buffer]) -> list[Instruction]:
    """Drop the copies and scalar ops that nothing needs, such as a loop's count of iterations."""
    live = [buffer.storage for buffer in leaving]
    optional: dict[Storage, list[Instruction]] = {}
    for instruction in code:
        kernel = instruction.kernel
        if kernel == "copy_bytes" or (kernel.startswith("scalar_") and not may_fail(instruction)):
            optional.setdefault(instruction.writes[0].storage, []).append(instruction)
        else:
            live += [buffer.storage for buffer in instruction.reads]
    while live:
        for instruction in optional.pop(live.pop(), ()):
            live += [buffer.storage for buffer in instruction.reads]
    idle = {id(instruction) for group in optional.values() for instruction in group}
    return [instruction for instruction in code if id(instruction) not in idle]


def lower_scalars(b: Builder, op: OpDef, inputs: Sequence[Buffer], attrs: Attrs) -> Any:
    """The flat outputs of an op or a fused program whose inputs are all scalars, or None."""
    if op.name != "_Fused" or any(buffer.shape for buffer in inputs):
        return _lower_step(b, op, inputs, attrs)
    program = attrs["program"]
    # Each op without such a kernel costs as much as the whole fused program would.
    if sum(_kernel_name(step.op, step.attrs) is None for step in program.steps) > 1:
        return None
    if any(shape.rank != 0 for shape in program.shapes):
        return None
    mark = len(b.instructions)
    values = [*inputs, *[b.constant(*constant) for constant in program.constants]]
    for step in program.steps:
        args = [values[number] for number in step.reads]
        results = _lower_step(b, step.op, args, step.attrs) or lower_op(
            b, step.op, args, step.attrs
        )
        if results is None:
            del b.instructions[mark:]
            return None
        values += results
    return [values[number] for number in program.outputs]
