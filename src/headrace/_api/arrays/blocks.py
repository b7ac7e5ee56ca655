"""Functions that move blocks of an image into the batch or the channels, and back."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor

__all__ = [
    "batch_to_space", "extract_volume_patches", "required_space_to_batch_paddings",
    "space_to_batch", "space_to_batch_nd",
]  # fmt: skip


def space_to_batch(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """Pad the spatial axes, and make each position within a block an entry of the batch."""
    return raw.SpaceToBatchND(input, block_shape, paddings, name=name)


space_to_batch_nd = space_to_batch


def batch_to_space(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """Undo `space_to_batch`. A single number is the side of a square block."""
    block = [block_shape] * 2 if isinstance(block_shape, int) else block_shape
    return raw.BatchToSpaceND(input, block, crops, name=name)


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Paddings that make the sizes divisible by the block, and the crops that remove the extra."""
    with op_scope(name, "required_space_to_batch_paddings"):
        sizes = convert_to_tensor(input_shape, dtypes.int32, name="input_shape")
        block = convert_to_tensor(block_shape, dtypes.int32, name="block_shape")
        sizes.shape.with_rank(1).assert_is_compatible_with(block.shape)
        before = after = zeros = sizes * 0
        if base_paddings is not None:
            before, after = raw.Unpack(
                convert_to_tensor(base_paddings, dtypes.int32), num=2, axis=1
            )
        extra = -(sizes + before + after) % block
        paddings = raw.Pack([before, after + extra], axis=1, name="paddings")
        return paddings, raw.Pack([zeros, extra], axis=1, name="crops")


def extract_volume_patches(
    input: Any, ksizes: Any, strides: Any, padding: str, name: str | None = None
) -> Tensor:
    """The windows of a batch of volumes, each flattened into the last axis."""
    return raw.ExtractVolumePatches(
        input, ksizes=ksizes, strides=strides, padding=padding, name=name
    )
