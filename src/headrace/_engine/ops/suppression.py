"""Non-maximum suppression: keeping the best of each group of overlapping boxes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import hooks
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import float16, float32
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._nn_rules import check_shape, sizes_of

_TYPE = Attr("type", float32, {float16, float32})
_Overlaps = Callable[[int, np.ndarray], np.ndarray]  # Of one box with some others.


def _intersection_over_union(boxes: np.ndarray) -> _Overlaps:
    boxes = boxes.astype(np.float32)
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    (top, left), (bottom, right) = low.T.copy(), high.T.copy()
    areas = (bottom - top) * (right - left)

    def overlaps(one: int, others: np.ndarray) -> np.ndarray:
        height = np.minimum(bottom, bottom[one]) - np.maximum(top, top[one])
        width = np.minimum(right, right[one]) - np.maximum(left, left[one])
        shared = np.maximum(height, 0) * np.maximum(width, 0)
        return np.fmax(shared / (areas + areas[one] - shared), 0)[others]

    return overlaps


def _check_limits(limit: Any, *others: Any) -> None:
    if any(getattr(each, "ndim", 0) for each in (limit, *others)):
        raise ValueError("max_output_size, the thresholds and soft_nms_sigma must be scalars.")
    if limit < 0:
        raise ValueError(f"max_output_size must not be negative, got {limit}.")


def _select(
    overlaps: _Overlaps, scores: np.ndarray, limit: Any, threshold: Any, floor: Any, sigma: Any = 0
) -> tuple[list[int], list[Any]]:
    """The chosen boxes and their scores. A positive `sigma` lowers scores instead of dropping."""
    left = np.flatnonzero(scores > floor)
    chosen: list[int] = []
    scores, values = scores[left], []
    while len(left) and len(chosen) < limit:
        best = scores.argmax()
        chosen.append(left[best])
        values.append(scores[best])
        shared = overlaps(left[best], left)
        if sigma > 0:
            scores = scores * np.exp(-0.5 / sigma * shared * shared).astype(scores.dtype)
        kept = scores > floor if sigma > 0 else ~(shared > threshold)
        kept[best] = False
        left, scores = left[kept], scores[kept]
    return chosen, values


# Native kernels need outputs of known size, so this op pads its indices to one for each box.
_fixed = define_op(
    "_SuppressBoxes",
    "boxes: float32, scores: float32, limit: int32, threshold: float32, floor: float32 "
    "-> indices: int32, count: int32",
).no_gradient()
_fixed.shape(lambda boxes, scores, *limits: (scores.shape, ()))


@_fixed.kernel
def _fixed_kernel(boxes: np.ndarray, scores: np.ndarray, *limits: np.ndarray) -> Any:
    chosen = _select(_intersection_over_union(boxes), scores, *limits)[0]
    return np.array(chosen + [0] * (len(scores) - len(chosen))), len(chosen)


def _select_boxes(
    boxes: np.ndarray, scores: Any, limit: Any, threshold: Any, floor: Any = -np.inf, sigma: Any = 0
) -> tuple[Any, Any]:
    _check_limits(limit, threshold, floor, sigma)
    check_shape("the boxes", boxes.shape, (scores.size, 4))
    check_shape("the scores", scores.shape, (len(boxes),))
    if not 0 <= threshold <= 1:
        raise ValueError(f"iou_threshold must be in [0, 1], got {threshold}.")
    if sigma < 0:
        raise ValueError(f"soft_nms_sigma must not be negative, got {sigma}.")
    if sigma:
        return _select(_intersection_over_union(boxes), scores, limit, threshold, floor, sigma)
    inputs = [np.asarray(each, np.float32) for each in (boxes, scores, threshold, floor)]
    inputs.insert(2, np.asarray(limit, np.int32))
    indices, count = hooks.run_op(_fixed, inputs, {}, None)
    return indices[:count], scores[indices[:count]]


def _selection_shape(boxes: Tensor, scores: Tensor, limit: Tensor, *rest: Tensor) -> Any:
    count, corners = sizes_of(boxes.shape, 2, "the boxes")
    if corners not in (None, 4) or not scores.shape.is_compatible_with([count]):
        raise ValueError(f"expected N boxes of 4 and N scores, got {boxes.shape}, {scores.shape}.")
    return (None,)


def _padded_shape(*inputs: Tensor, pad_to_max_output_size: bool) -> Any:
    unknown = _selection_shape(*inputs)
    return (static_int(inputs[2]),) if pad_to_max_output_size else unknown


def _define(op_type: str, inputs: str, outputs: str = "", **attrs: Any) -> OpDef:
    kind = "T" if "T" in attrs else "float32"
    signature = f"boxes: {kind}, scores: {kind}, max_output_size: int32{inputs}"
    signature += f" -> selected_indices: int32{outputs}"
    op = define_op(op_type, signature, **attrs)
    op.shape(_selection_shape)
    op.kernel(lambda *inputs: _select_boxes(*inputs)[0])
    return op.no_gradient()


_IOU, _FLOOR = ", iou_threshold: T_threshold", ", score_threshold: T_threshold"
_TYPES: dict[str, Any] = {"T": _TYPE, "T_threshold": _TYPE}
_v1 = _define("NonMaxSuppression", "", iou_threshold=0.5)
_v1.kernel(
    lambda x, scores, limit, *, iou_threshold: _select_boxes(x, scores, limit, iou_threshold)[0]
)
_define("NonMaxSuppressionV2", _IOU, **_TYPES)
_define("NonMaxSuppressionV3", _IOU + _FLOOR, **_TYPES)
_v4 = _define(
    "NonMaxSuppressionV4",
    _IOU + _FLOOR,
    ", valid_outputs: int32",
    pad_to_max_output_size=False,
    **_TYPES,
)
_v5 = _define(
    "NonMaxSuppressionV5",
    ", iou_threshold: T, score_threshold: T, soft_nms_sigma: T",
    ", selected_scores: T, valid_outputs: int32",
    pad_to_max_output_size=False,
    T=_TYPE,
)


@_v5.kernel
def _counted_kernel(*inputs: np.ndarray, pad_to_max_output_size: bool) -> Any:
    chosen, values = _select_boxes(*inputs)
    padding = [0] * (int(inputs[2]) - len(chosen)) * pad_to_max_output_size
    return np.append(chosen, padding), np.append(values, padding), len(chosen)


@_v4.kernel
def _padded_kernel(*inputs: np.ndarray, pad_to_max_output_size: bool) -> Any:
    return _counted_kernel(*inputs, pad_to_max_output_size=pad_to_max_output_size)[::2]


@_v5.shape
def _counted_shape(*inputs: Tensor, pad_to_max_output_size: bool) -> Any:
    shape = _padded_shape(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return shape, shape, ()


@_v4.shape
def _v4_shape(*inputs: Tensor, pad_to_max_output_size: bool) -> Any:
    return _padded_shape(*inputs, pad_to_max_output_size=pad_to_max_output_size), ()


_given = define_op(
    "NonMaxSuppressionWithOverlaps",
    "overlaps: float32, scores: float32, max_output_size: int32, overlap_threshold: float32, "
    "score_threshold: float32 -> selected_indices: int32",
).no_gradient()
_given.shape(lambda *inputs: (None,))


@_given.kernel
def _given_kernel(overlaps: np.ndarray, scores: np.ndarray, *limits: np.ndarray) -> np.ndarray:
    _check_limits(*limits)
    check_shape("the scores", scores.shape, (scores.size,))
    check_shape("the overlaps", overlaps.shape, (scores.size, scores.size))
    return np.array(_select(lambda one, others: overlaps[others, one], scores, *limits)[0])


_combined = define_op(
    "CombinedNonMaxSuppression",
    "boxes: float32, scores: float32, max_output_size_per_class: int32, max_total_size: int32, "
    "iou_threshold: float32, score_threshold: float32 -> nmsed_boxes: float32, "
    "nmsed_scores: float32, nmsed_classes: float32, valid_detections: int32",
    pad_per_class=False,
    clip_boxes=True,
).no_gradient()


def _combined_count(classes: Any, per_class: Any, total: Any, pad_per_class: bool) -> Any:
    if any(limit is not None and limit <= 0 for limit in (per_class, total)):
        raise ValueError(f"the output sizes must be positive, got {per_class} and {total}.")
    if not pad_per_class:
        return total
    return None if None in (classes, per_class, total) else min(total, per_class * classes)


@_combined.shape
def _combined_shape(boxes: Tensor, scores: Tensor, *limits: Tensor, pad_per_class: bool) -> Any:
    batch = sizes_of(boxes.shape, 4, "the boxes")[0]
    classes = sizes_of(scores.shape, 3, "the scores")[2]
    count = _combined_count(classes, static_int(limits[0]), static_int(limits[1]), pad_per_class)
    return (batch, count, 4), (batch, count), (batch, count), (batch,)


@_combined.kernel
def _combined_kernel(
    boxes: np.ndarray, scores: np.ndarray, *limits: Any, pad_per_class: bool, clip_boxes: bool
) -> Any:
    per_class, total, *thresholds = limits
    batch, anchors, classes = scores.shape
    if boxes.shape != (batch, anchors, 1, 4):
        check_shape("the boxes", boxes.shape, (*scores.shape, 4))
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    count = _combined_count(classes, int(per_class), int(total), pad_per_class)
    result, valid = np.zeros((batch, count, 6), np.float32), np.zeros(batch, np.int32)
    for image in range(batch):
        found = [np.empty((0, 6), np.float32)]
        for label in range(classes):
            own = boxes[image, :, label]
            chosen, values = _select_boxes(
                own, scores[image, :, label], min(per_class, count), *thresholds
            )
            found.append(np.column_stack([own[chosen], values, np.full(len(values), label)]))
        rows = np.concatenate(found)
        best = rows[np.argsort(-rows[:, 4], kind="stable")[:count]]
        result[image, : len(best)], valid[image] = best, len(best)
    corners = result[..., :4].clip(0, 1) if clip_boxes else result[..., :4]
    return corners, result[..., 4], result[..., 5], valid
