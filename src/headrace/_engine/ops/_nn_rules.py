"""What the rules of the neural network ops share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core.attrs import REQUIRED, Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import OpDef
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import Batched, shape_of
from headrace._engine.ops._windows import Windows

INTS = Attr("list(int)")
PADDING = Attr("string", REQUIRED, ("SAME", "VALID"))
ANY_PADDING = {
    "padding": Attr("string", REQUIRED, ("SAME", "VALID", "EXPLICIT")),
    "explicit_paddings": Attr("list(int)", ()),
}
FORMAT_2D = Attr("string", "NHWC", ("NHWC", "NCHW"))
FORMAT_3D = Attr("string", "NDHWC", ("NDHWC", "NCDHW"))


def sizes_of(shape: TensorShape, rank: int, what: str) -> Sequence[Any]:
    """The sizes of a shape that must have this rank."""
    if shape.sizes is not None and len(shape.sizes) != rank:
        raise ValueError(f"{what} must have rank {rank}, got shape {shape}.")
    return shape.sizes or (None,) * rank


def check_shape(what: str, actual: Sequence[int], expected: Sequence[int]) -> None:
    """Raise unless an array has the shape that an op's other inputs imply."""
    if tuple(actual) != tuple(expected):
        raise ValueError(f"{what} must have shape {tuple(expected)}, got {tuple(actual)}.")


def check_windows_fit(windows: Windows) -> None:
    """Refuse, while a graph is built, windows that leave nothing of a non-empty input."""
    if any(size and count == 0 for size, count in zip(windows.input, windows.output, strict=True)):
        raise ValueError(
            f"a window of size {windows.window} does not fit an input of size {windows.input}. "
            "Use padding='SAME', a smaller window or a larger input."
        )


def attrs_for(op: OpDef, call: OpCall) -> dict[str, Any]:
    """Those attributes of a call that a related op has too."""
    return {name: value for name, value in call.attrs.items() if name in op.signature.attrs}


def _shape_with_leading(x: Tensor, dropped: int, leading: list[Any]) -> Tensor:
    return raw.ConcatV2([raw.Pack(leading), shape_of(x)[dropped:]], 0)


def merge_rows(x: Batched) -> Tensor:
    """All rows as one tensor, joined along their own first axis."""
    stacked = x.stacked
    return raw.Reshape(stacked, _shape_with_leading(stacked, 2, [x.size * shape_of(stacked)[1]]))


def split_rows(merged: Tensor, like: Batched) -> Tensor:
    """Undo `merge_rows(like)` on a result."""
    own = shape_of(like.value)[int(like.is_stacked)]
    return raw.Reshape(merged, _shape_with_leading(merged, 1, [like.size, own]))


def batch_by_merging(op: OpDef, *merged: int) -> None:
    """Give its batching rule to an op whose outputs, and inputs at `merged`, lead with examples."""

    @op.batching
    def rule(*inputs: Batched, **attrs: Any) -> Any:
        values = [merge_rows(x) if i in merged else x.shared for i, x in enumerate(inputs)]
        result, like = op(*values, **attrs), inputs[merged[0]]
        if isinstance(result, Tensor):
            return split_rows(result, like)
        return [split_rows(each, like) for each in result]
