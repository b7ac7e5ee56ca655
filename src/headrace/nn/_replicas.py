"""Scaling losses so that their sum over the replicas of a strategy is the loss of one machine."""

from __future__ import annotations

from typing import Any

from headrace import distribute
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.errors import InvalidArgumentError
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import shape_of

__all__ = ["compute_average_loss", "scale_regularization_loss"]


def _replica_count(caller: str) -> int:
    if distribute.in_cross_replica_context():
        raise RuntimeError(f"{caller} must be called in a replica, as inside strategy.run.")
    return distribute.get_strategy().num_replicas_in_sync


def _total(x: Tensor) -> Tensor:
    return raw.Sum(raw.Reshape(x, [-1]), 0)


def _weighted(losses: Tensor, weights: Any) -> Tensor:
    """Weights may have one last axis of size 1 more, or fewer, than the losses."""
    weights = cast(convert_to_tensor(weights, dtype_hint=losses.dtype), losses.dtype)
    rank, wanted = weights.shape.rank, losses.shape.rank
    if rank and wanted is not None and rank == wanted + 1:
        weights = raw.Squeeze(weights, squeeze_dims=[-1])
    elif rank and rank + 1 == wanted:
        weights = raw.ExpandDims(weights, -1)
    return losses * weights


def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Tensor:
    """The weighted sum of the losses over the batch size of all replicas together."""
    losses = convert_to_tensor(per_example_loss)
    if sample_weight is not None:
        losses = _weighted(losses, sample_weight)
    if global_batch_size is None:
        global_batch_size = shape_of(losses)[0] * _replica_count("compute_average_loss")
    size = convert_to_tensor(global_batch_size)
    size.shape.assert_has_rank(0)
    if not size.dtype.is_integer:
        raise TypeError(f"global_batch_size must be an integer, got {size.dtype.name}.")
    if (static_value(size) or 0) < 0:
        raise InvalidArgumentError.of(f"global_batch_size must be non-negative, got {size}.")
    return raw.DivNoNan(_total(losses), cast(size, losses.dtype))


def scale_regularization_loss(regularization_loss: Any) -> Tensor:
    """The sum of the losses over the number of replicas, each of which computes all of it."""
    replicas = _replica_count("scale_regularization_loss")
    return _total(convert_to_tensor(regularization_loss)) / replicas
