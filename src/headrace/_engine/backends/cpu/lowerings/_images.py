"""What the lowerings of convolutions and pooling share."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.cpu.lowering import Buffer, Builder
from headrace._engine.core.dtypes import float32
from headrace._engine.ops._windows import Windows, is_channels_first


def window_params(images: int, channels: int, windows: Windows) -> list[int]:
    """The native `Window` over NHWC images."""
    return [
        *(images, *windows.input, channels, *windows.output, *windows.window),
        *(*windows.strides, *windows.dilations, *windows.before),
    ]


def sizes_in(buffer: Buffer) -> tuple[int, ...] | None:
    """The values of an input that lists sizes, if they are known and positive."""
    value = buffer.value
    if value is None or value.ndim != 1:
        return None
    sizes = tuple(value.tolist())
    return sizes if sizes and min(sizes) > 0 else None


def any_format(*roles: str, gives_images: bool = True) -> Callable[[Any], Any]:
    """Let a rule for channels-last images take channels-first ones, by transposing around it.

    `roles` says of each input whether it holds "images", "sizes" (one per axis) or "other" data.
    """

    def wrap(rule: Any) -> Any:
        def wrapped(b: Builder, *inputs: Any, **attrs: Any) -> Buffer | None:
            if not is_channels_first(attrs["data_format"]):
                return rule(b, *inputs, **attrs)
            rank = len(attrs["data_format"])
            order = [0, *range(2, rank), 1]
            moved = [_moved(b, x, role, order) for x, role in zip(inputs, roles, strict=False)]
            result = None if None in moved else rule(b, *moved, **_moved_attrs(attrs, order))
            if result is None or not gives_images:
                return result
            return _moved(b, result, "images", np.argsort(order).tolist())

        return wrapped

    return wrap


def _moved(b: Builder, x: Buffer, role: str, order: list[int]) -> Buffer | None:
    if role == "sizes" and x.value is not None and x.shape == (len(order),):
        return b.constant(x.value[order])
    if role == "images":
        return b.lower("Transpose", [x, b.constant(np.array(order, np.int32))])
    return x


def _moved_attrs(attrs: dict[str, Any], order: list[int]) -> dict[str, Any]:
    moved = attrs | {"data_format": f"N{attrs['data_format'][2:]}C"}
    for name, width in (("strides", 1), ("dilations", 1), ("ksize", 1), ("explicit_paddings", 2)):
        if len(values := attrs.get(name, ())) == width * len(order):
            moved[name] = tuple(values[axis * width + i] for axis in order for i in range(width))
    return moved


def padded(b: Builder, x: Buffer, before: Sequence[int], after: Sequence[int]) -> Buffer:
    """Channels-last images with zeros around their spatial axes."""
    # The kernel pads two neighbouring axes at a time.
    for i in sorted({0, len(before) - 2}):
        done = [0, 1] if i == 0 else [1]
        (top, left), (bottom, right) = (
            [side[i + j] if j in done else 0 for j in (0, 1)] for side in (before, after)
        )
        if top or left or bottom or right:
            axis = 1 + i
            outer, (height, width), inner = x.shape[:axis], x.shape[axis:][:2], x.shape[axis + 2 :]
            grown = (top + height + bottom, left + width + right)
            plain, x = x, b.allocate((*outer, *grown, *inner), float32)
            params = [math.prod(outer), height, width, math.prod(inner), *grown, *[1] * 6]
            b.emit("pad_images", [*params, top, left], [plain], [x])
    return x
