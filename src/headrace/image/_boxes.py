"""Choosing and drawing boxes, which are `[top, left, bottom, right]`."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.dtypes import float32, int32
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._seeds import seed_attrs

__all__ = [
    "combined_non_max_suppression", "draw_bounding_boxes", "non_max_suppression",
    "non_max_suppression_overlaps", "non_max_suppression_padded", "non_max_suppression_with_scores",
    "sample_distorted_bounding_box", "stateless_sample_distorted_bounding_box",
]  # fmt: skip

_ANY_SCORE = float("-inf")


def _floats(*values: Any) -> list[Tensor]:
    """Tensors as they are, and other values, such as float64 arrays, as float32."""
    return [x if tf.is_tensor(x) else convert_to_tensor(x, float32) for x in values]


def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _ANY_SCORE,
    name: str | None = None,
) -> Tensor:
    """The indices of the best boxes, leaving out those that overlap a better one too much."""
    with op_scope(name, "non_max_suppression"):
        boxes, scores = _floats(boxes, scores)
        return raw.NonMaxSuppressionV3(
            boxes, scores, max_output_size, iou_threshold, score_threshold
        )


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _ANY_SCORE,
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The indices and scores of the best boxes. With a positive sigma, overlap lowers scores."""
    limits = max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    with op_scope(name, "non_max_suppression_with_scores"):
        return raw.NonMaxSuppressionV5(*_floats(boxes, scores), *limits)[:2]


def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = _ANY_SCORE,
    name: str | None = None,
) -> Tensor:
    """`non_max_suppression`, given a matrix of how much each pair of boxes overlaps."""
    limits = max_output_size, overlap_threshold, score_threshold
    with op_scope(name, "non_max_suppression_overlaps"):
        return raw.NonMaxSuppressionWithOverlaps(overlaps, scores, *limits)


def non_max_suppression_padded(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _ANY_SCORE,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
    sorted_input: bool = False,
    canonicalized_coordinates: bool = False,
    tile_size: int = 512,
) -> tuple[Tensor, Tensor]:
    """The indices of the best boxes, and their number. A batch needs `pad_to_max_output_size`.

    The last three arguments are hints for speed, and change nothing here.
    """
    with op_scope(name, "non_max_suppression_padded"):
        boxes, scores = tf.cast(boxes, float32), tf.cast(scores, float32)
        # Unlike in the other forms, an overlap equal to the threshold suppresses.
        threshold = tf.cast(iou_threshold, float32) * (1 - 2.0**-24)
        limits = max_output_size, threshold, tf.cast(score_threshold, float32)
        if (boxes.shape.rank or 2) > 2 and not pad_to_max_output_size:
            raise ValueError(f"a batch of shape {boxes.shape} needs pad_to_max_output_size=True.")

        def select(pair: Any) -> Any:
            if (pair[0].shape.rank or 2) > 2:
                return tf.map_fn(select, pair, fn_output_signature=(int32, int32))
            attrs: dict[str, Any] = {"pad_to_max_output_size": pad_to_max_output_size}
            return tuple(raw.NonMaxSuppressionV4(*pair, *limits, **attrs))

        return select((boxes, scores))


def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = _ANY_SCORE,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Any:
    """Suppress per image and class. Gives the boxes, scores, classes and number of the best."""
    limits = max_output_size_per_class, max_total_size, iou_threshold, score_threshold
    with op_scope(name, "combined_non_max_suppression"):
        return raw.CombinedNonMaxSuppression(
            boxes, scores, *limits, pad_per_class=pad_per_class, clip_boxes=clip_boxes
        )


def draw_bounding_boxes(images: Any, boxes: Any, colors: Any, name: str | None = None) -> Tensor:
    """Outline boxes, given in fractions of their image, in each of the colours in turn."""
    if colors is None:
        return raw.DrawBoundingBoxes(images, boxes, name=name)
    return raw.DrawBoundingBoxesV2(images, boxes, colors, name=name)


def sampling_attrs(*values: Any) -> dict[str, Any]:
    """The attributes of the ops that sample a box, without those left at None."""
    names = "aspect_ratio_range", "area_range", "max_attempts", "use_image_if_no_bounding_boxes"
    return {name: value for name, value in zip(names, values, strict=True) if value is not None}


def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any = 0,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """A random crop that covers enough of some box: its begin and size for `slice`, and its box."""
    attrs = sampling_attrs(
        aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    )
    attrs |= seed_attrs(seed) if seed else {}
    with op_scope(name, "sample_distorted_bounding_box"):
        return raw.SampleDistortedBoundingBoxV2(
            image_size, bounding_boxes, min_object_covered, **attrs
        )


def stateless_sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> Any:
    """`sample_distorted_bounding_box`, decided by the seed alone."""
    attrs = sampling_attrs(
        aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    )
    with op_scope(name, "stateless_sample_distorted_bounding_box"):
        return raw.StatelessSampleDistortedBoundingBox(
            image_size, bounding_boxes, min_object_covered, seed, **attrs
        )
