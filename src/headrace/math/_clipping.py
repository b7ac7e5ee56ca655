"""Limits on values and on norms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ragged.overloads import per_element
from headrace.math._reductions import reduce_sum

__all__ = ["clip_by_global_norm", "clip_by_norm", "clip_by_value", "global_norm"]


def _values(t: Any) -> Tensor:
    return convert_to_tensor(t.values if isinstance(t, IndexedSlices) else t, name="t")


def _like(t: Any, values: Tensor) -> Any:
    return (
        IndexedSlices(values, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else values
    )


def _as_list(t_list: Any) -> list[Any]:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"`t_list` must be a list of tensors, got {type(t_list).__name__}.")
    return list(t_list)


@per_element
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """Move each element into a range. The limits may broadcast to `t`, but not enlarge it."""
    with op_scope(name, "clip_by_value") as name:
        values = _values(t)
        clipped = raw.Maximum(raw.Minimum(values, clip_value_max), clip_value_min, name=name)
        values.shape.assert_is_compatible_with(clipped.shape)
        return _like(t, clipped)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """Scale `t` down so that its Euclidean norm along `axes` is at most `clip_norm`."""
    with op_scope(name, "clip_by_norm") as name:
        values = _values(t)
        squares = reduce_sum(values * values, axes, keepdims=True)
        positive = squares > 0  # A square root has no gradient at zero.
        norm = raw.SelectV2(positive, raw.Sqrt(raw.SelectV2(positive, squares, 1)), squares)
        scaled = values * clip_norm
        values.shape.assert_is_compatible_with(scaled.shape)
        return _like(t, raw.RealDiv(scaled, raw.Maximum(norm, clip_norm), name=name))


def global_norm(t_list: Any, name: str | None = None) -> Tensor:
    """The Euclidean norm of all elements of a list of tensors. None entries are skipped."""
    with op_scope(name, "global_norm"):
        squares = [reduce_sum(raw.Square(_values(t))) for t in _as_list(t_list) if t is not None]
        return raw.Sqrt(raw.AddN(squares) if squares else 0.0, name="global_norm")


def clip_by_global_norm(
    t_list: Any, clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """Scale tensors alike so that their global norm is at most `clip_norm`.

    Returns them and the norm that they had. If it is not finite, they all become NaN.
    """
    tensors = _as_list(t_list)
    norm = global_norm(tensors, name) if use_norm is None else convert_to_tensor(use_norm)
    with op_scope(name, "clip_by_global_norm"):
        scale = raw.Minimum(clip_norm / norm, 1) + (norm - norm)

        def scaled(t: Any) -> Any:
            values = _values(t)
            return _like(t, values * cast(scale, values.dtype))

        return [None if t is None else scaled(t) for t in tensors], norm
