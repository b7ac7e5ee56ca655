"""Lowering: from an op with concrete shapes to native instructions."""

from __future__ import annotations

import functools
import importlib
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from headrace._engine.backends.cpu.sizes import as_sizes
from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.lookup import find_op
from headrace._engine.core.registry import Rule
from headrace._engine.core.signature import Attrs

_F = TypeVar("_F", bound=Callable[..., Any])

# How often a storage's contents change: never or with a variable, at each run, or from 1 on, at
# each iteration of the loop at that depth.
STABLE, PER_RUN = -1, 0
NARROW_FLOATS = frozenset({dtypes.float16, dtypes.bfloat16})
_TYPE_ATTRS = ("T", "SrcT", "DstT")


class Storage:
    """A block of memory. Its `kind` says where it comes from, and `source` from which one.

    "temporary": the plan; "input" and "variable": an argument, by position; "constant": an
    array; "list": memory that grows while the plan runs; "hoisted": another plan's result.
    """

    __slots__ = ("dtype", "kind", "level", "nbytes", "shape", "source")

    def __init__(
        self, kind: str, shape: tuple[int, ...], dtype: DType, level: int, source: Any = None
    ) -> None:
        self.kind = kind
        self.shape = shape
        self.dtype = dtype
        self.nbytes = math.prod(shape) * dtype.numpy.itemsize
        self.level = level
        self.source = source


class Buffer:
    """A dense, C-ordered array in a storage. `value` is its contents if they are known now."""

    __slots__ = ("_loops", "dtype", "offset", "shape", "size", "storage", "value")

    def __init__(
        self,
        loops: Sequence[Any],
        storage: Storage,
        shape: tuple[int, ...],
        dtype: DType,
        offset: int = 0,
        value: np.ndarray | None = None,
    ) -> None:
        self._loops = loops
        self.storage = storage
        self.shape = shape
        self.dtype = dtype
        self.size = math.prod(shape)
        self.offset = offset  # In bytes.
        self.value = value

    @staticmethod
    def covering(storage: Storage) -> Buffer:
        """All of a storage."""
        return Buffer((), storage, storage.shape, storage.dtype)

    @property
    def nbytes(self) -> int:
        """The size in bytes."""
        return self.size * self.dtype.numpy.itemsize

    @property
    def is_stable(self) -> bool:
        """Whether the contents outlast many runs or iterations, so that packing them pays."""
        return self.storage.level < len(self._loops)

    def __repr__(self) -> str:
        return f"<Buffer {self.dtype.name}{list(self.shape)}>"


class Instruction(NamedTuple):
    """One call of a native kernel, or a mark of control flow."""

    kernel: str
    params: tuple[int, ...]
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    in_place: bool = False
    owner: Any = None  # What it was lowered from.


class Builder:
    """Collects the instructions of one plan."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.loops: list[Any] = []  # The loops that are open, outermost first.
        self.owner: Any = None

    def _whole(
        self, kind: str, shape: Sequence[int], dtype: DType, level: int, source: Any = None
    ) -> Buffer:
        sizes = as_sizes(shape)
        return Buffer(self.loops, Storage(kind, sizes, dtype, level, source), sizes, dtype)

    def argument(
        self, position: int, shape: Sequence[int], dtype: DType, kind: str = "input"
    ) -> Buffer:
        """The array that each run gets at a position, or the value of the variable there."""
        return self._whole(kind, shape, dtype, PER_RUN, position)

    def allocate(self, shape: Sequence[int], dtype: DType) -> Buffer:
        """A new buffer, with undefined contents."""
        return self._whole("temporary", shape, dtype, STABLE)

    def constant(self, array: Any, dtype: DType | None = None) -> Buffer:
        """A buffer that holds `array`, which must not change afterwards."""
        value = np.asarray(array, dtype.numpy if dtype else None)
        dtype = dtype or dtypes.as_dtype(value.dtype)
        buffer = self._whole("constant", value.shape, dtype, STABLE, value)
        buffer.value = value
        return buffer

    def view(
        self, buffer: Buffer, shape: Sequence[int], offset: int = 0, dtype: DType | None = None
    ) -> Buffer:
        """The elements of `buffer` from `offset` on, in another shape. Nothing is copied."""
        start = as_sizes([offset])[0] * buffer.dtype.numpy.itemsize
        sizes = as_sizes(shape)
        view = Buffer(
            self.loops, buffer.storage, sizes, dtype or buffer.dtype, buffer.offset + start
        )
        if not view.size:
            view.offset = buffer.offset
        elif start < 0 or start + view.nbytes > buffer.nbytes:
            raise ValueError(f"{view} at element {offset} does not lie within {buffer}.")
        if buffer.value is not None and view.dtype is buffer.dtype:
            view.value = buffer.value.reshape(-1)[offset : offset + view.size].reshape(sizes)
        return view

    def emit(
        self,
        kernel: str,
        params: Sequence[int],
        reads: Sequence[Buffer],
        writes: Sequence[Buffer],
        in_place: bool = False,
    ) -> None:
        """Add a call of a kernel. `in_place` lets a write share a read of the same byte size."""
        level = max([read.storage.level for read in reads], default=STABLE)
        for write in writes:
            write.storage.level = max(write.storage.level, level)
        self.instructions.append(
            Instruction(kernel, tuple(params), tuple(reads), tuple(writes), in_place, self.owner)
        )

    def copy(self, source: Buffer, target: Buffer | None = None) -> Buffer:
        """Copy a buffer into another of the same byte size, or into a new one."""
        target = target or self.allocate(source.shape, source.dtype)
        self.emit("copy_bytes", [source.nbytes], [source], [target], in_place=True)
        return target

    def lower(self, op_type: str, inputs: Sequence[Any], attrs: Attrs | None = None) -> Any:
        """Apply an op's rule to inputs grouped like a kernel's. None if it declines.

        Attributes with a default, and those that the inputs imply, may be left out.
        """
        lowering = find_lowering(op_type)
        if lowering is None:
            return None
        attrs = attrs or {}
        if not all(name in attrs for name in lowering.rule.names):
            attrs = implied_attrs(op_type, inputs) | attrs
        mark = len(self.instructions)
        result = lowering.rule.bind(attrs)(self, *inputs)
        if result is None and any(attrs.get(name) in NARROW_FLOATS for name in _TYPE_ATTRS):
            from headrace._engine.backends.cpu.lowerings._narrow import lower_widened

            del self.instructions[mark:]
            result = lower_widened(self, op_type, inputs, attrs)
        if result is None:
            del self.instructions[mark:]
        return result


def implied_attrs(op_type: str, inputs: Sequence[Any]) -> Attrs:
    """An op's default attributes, and those that follow from its grouped inputs."""
    op = find_op(op_type)
    if op is None:
        return {}
    attrs = dict(op.signature.defaults)
    for arg, value in zip(op.signature.inputs, inputs, strict=False):
        types = [dtypes.as_dtype(each.dtype) for each in (value if arg.is_list else [value])]
        if arg.type_attr and types:
            attrs[arg.type_attr] = types[0]
        if arg.type_list_attr:
            attrs[arg.type_list_attr] = tuple(types)
        if arg.number_attr:
            attrs[arg.number_attr] = len(types)
    return attrs


class Lowering(NamedTuple):
    """A rule, and the positions among the op's declared inputs of those whose values it needs."""

    rule: Rule
    by_value: tuple[int, ...]


LOWERINGS: dict[str, Lowering] = {}


def lowers(*op_types: str, by_value: Sequence[int] = ()) -> Callable[[_F], _F]:
    """Register `rule(builder, *inputs, <attributes>)`, which returns buffers or None to decline."""

    def register(rule: _F) -> _F:
        for op_type in op_types:
            if op_type in LOWERINGS:
                raise ValueError(f"{op_type} already has a lowering.")
            LOWERINGS[op_type] = Lowering(Rule(rule), tuple(by_value))
        find_lowering.cache_clear()
        return rule

    return register


# Loading stops at the family that has an op, so the most used come first.
_COMMON_FAMILIES = ["views", "elementwise", "movement", "matmul", "indexing"]


@functools.cache
def _families() -> list[str]:
    files = sorted(os.listdir(os.path.join(os.path.dirname(__file__), "lowerings")))
    names = [file.removesuffix(".py") for file in files if not file.startswith(("_", "."))]
    return [f"{__package__}.lowerings.{name}" for name in dict.fromkeys(_COMMON_FAMILIES + names)]


@functools.cache
def find_lowering(op_type: str) -> Lowering | None:
    """The lowering of an op, or None if only NumPy can run it."""
    for family in _families():
        if op_type in LOWERINGS:
            break
        importlib.import_module(family)
    return LOWERINGS.get(op_type)
