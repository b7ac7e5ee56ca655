"""Describes a contraction to the native kernel, as axes with a stride in each operand."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from headrace._engine.backends.cpu.lowering import Buffer, Builder
from headrace._engine.core.dtypes import float32

# A size, then the strides in `a`, `b` and the result. It is 0 in one that lacks the axis.
Axis = tuple[int, int, int, int]

_UNIT: list[Axis] = [(1, 0, 0, 0)]
_ACTIVATIONS = ("", "Relu", "Relu6", "LeakyRelu", "PRelu")
WIDEST_PANEL = 64  # Packed weights have room for whole panels of any instruction set.
_FEW_ROWS = 3  # Up to here, the kernel reads weights as fast where they lie.
_ONE_PASS_DEPTH = 256  # Up to here, the kernel writes each element of the result once.


class Epilogue(NamedTuple):
    """What follows a contraction: `activation(result * scale + bias + residual)`."""

    scale: Buffer | None = None
    bias: Buffer | None = None
    residual: Buffer | None = None
    slope: Buffer | None = None
    activation: str = ""
    alpha: float = 0.0

    @staticmethod
    def of(operands: Sequence[Buffer], attrs: dict[str, Any]) -> Epilogue:
        """The epilogue of a fused op. A plain op has none."""
        if "epilogue" not in attrs:
            return NO_EPILOGUE
        named: dict[str, Any] = dict(zip(attrs["epilogue"], operands, strict=True))
        return Epilogue(**named, activation=attrs["activation"], alpha=attrs["alpha"])

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether the vectors have one value per channel, and the residual one per element."""
        return all(x.shape == shape[-1:] for x in (self.scale, self.bias, self.slope) if x) and (
            self.residual is None or self.residual.shape == shape
        )

    def reads(self) -> list[Buffer]:
        return [x for x in (self.scale, self.bias, self.residual, self.slope) if x]

    def params(self) -> list[int]:
        bits = int.from_bytes(struct.pack("<f", self.alpha), "little")
        return [*[int(x is not None) for x in self[:3]], _ACTIVATIONS.index(self.activation), bits]


NO_EPILOGUE = Epilogue()


def are_native(*buffers: Buffer) -> bool:
    """Whether the kernels take these. Other types have BLAS, and empty ones need no speed."""
    return all(x.dtype is float32 and x.size for x in buffers)


def strides_of(shape: Sequence[int]) -> list[int]:
    """The strides of a dense array, in elements."""
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= size
    return strides[::-1]


def _merged(axes: list[Axis]) -> list[Axis]:
    """Join neighbours that step through every operand as one axis would."""
    if len(axes) < 2:
        return axes or _UNIT
    merged = [axes[0]]
    for axis in axes[1:]:
        size, a, b, c = axis
        if merged[-1][1:] == (a * size, b * size, c * size):
            merged[-1] = (merged[-1][0] * size, a, b, c)
        else:
            merged.append(axis)
    return merged


class Product:
    """Axes sorted by the part that they play. The result's adjacent elements are the columns."""

    def __init__(
        self, axes: Iterable[Axis], epilogue: Epilogue = NO_EPILOGUE, may_swap: bool = True
    ) -> None:
        kept: list[Axis] = []
        depth: list[Axis] = []
        for axis in axes:
            if axis[0] != 1:
                (kept if axis[3] else depth).append(axis)
        kept.sort(key=lambda axis: -axis[3])
        # A per-channel epilogue needs the columns to be the last axis, and only that.
        last = epilogue.scale or epilogue.bias or epilogue.slope
        has_columns = bool(kept) and kept[-1][3] == 1 and (last is None or last.size > 1)
        self.swapped = may_swap and has_columns and not kept[-1][2]
        if self.swapped:
            kept, depth = ([(n, b, a, c) for n, a, b, c in part] for part in (kept, depth))
        if last is None:
            kept = _merged(kept)
        self.columns, _, self.column_stride, _ = (
            kept.pop() if has_columns and not kept[-1][1] else _UNIT[0]
        )
        depth.sort(key=lambda axis: -abs(axis[1]))
        self.batch = _merged([axis for axis in kept if axis[2]])
        self.rows = _merged([axis for axis in kept if not axis[2]])
        self.depth = _merged(depth)

    def params(self, starts: Sequence[int] = (0, 0, 0)) -> list[int]:
        params = [*starts, self.columns, self.column_stride]
        params += (len(self.batch), len(self.rows), len(self.depth))
        for axis in (*self.batch, *self.rows, *self.depth):
            params += axis
        return params


def _count(axes: list[Axis]) -> int:
    count = 1
    for axis in axes:
        count *= axis[0]
    return count


def emit_product(
    b: Builder,
    left: Buffer,
    right: Buffer,
    shape: tuple[int, ...],
    axes: Iterable[Axis],
    epilogue: Epilogue = NO_EPILOGUE,
) -> Buffer:
    """Sum `left * right` over the axes that the result, which has this shape, lacks."""
    product = Product(axes, epilogue)
    if product.swapped:
        left, right = right, left
    params, out = product.params(), b.allocate(shape, float32)
    rows, depth = _count(product.rows), _count(product.depth)
    packs = right.is_stable and not left.is_stable and product.batch is _UNIT and rows > _FEW_ROWS
    if packs:
        width = -(-product.columns // WIDEST_PANEL) * WIDEST_PANEL
        plain, right = right, b.allocate((depth, width), float32)
        # The rows are left out, so that plans for other batch sizes can share the result.
        product.rows, product.depth = _UNIT, _merged([(n, 0, s, 0) for n, _, s, _ in product.depth])
        b.emit("pack_weights", product.params(), [plain], [right])
    reads = [left, right, *epilogue.reads()]
    only_residual_fits = epilogue.residual and [x.size for x in reads].count(out.size) == 1
    b.emit(
        "contract",
        [*epilogue.params(), shape[-1] if shape else 1, int(packs), 1, *params],
        reads,
        [out],
        in_place=bool(only_residual_fits and rows > _FEW_ROWS and depth <= _ONE_PASS_DEPTH),
    )
    return out


def emit_parts(
    b: Builder,
    left: Buffer,
    right: Buffer,
    shape: tuple[int, ...],
    parts: Sequence[tuple[Sequence[int], Iterable[Axis]]],
) -> Buffer:
    """Like `emit_product`, from parts that each have their own axes and start in each operand."""
    params = [*NO_EPILOGUE.params(), 1, 0, len(parts)]
    for starts, axes in parts:
        params += Product(axes, may_swap=False).params(starts)
    out = b.allocate(shape, float32)
    b.emit("contract", params, [left, right], [out])
    return out
