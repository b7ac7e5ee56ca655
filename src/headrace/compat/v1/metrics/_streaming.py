"""What all metrics share: totals in local variables, and a result that is a function of them."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace.compat.v1._graphs import GraphKeys, add_to_collections
from headrace.compat.v1._variables import Variable
from headrace.compat.v1.losses import broadcast_weights, without_trailing_one

# The amounts that one batch adds to each named total, and the function of the totals.
Metric = tuple[dict[str, Any], Callable[..., Any]]
_COLLECTIONS = [GraphKeys.LOCAL_VARIABLES, GraphKeys.METRIC_VARIABLES]


def streaming(define: Callable[..., Metric]) -> Callable[..., tuple[Any, Any]]:
    """Make a metric from a function that has TensorFlow's parameters and returns a `Metric`."""
    signature = inspect.signature(define)

    @functools.wraps(define)
    def metric(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if tf.executing_eagerly():
            raise RuntimeError(f"tf.metrics.{define.__name__} needs a graph and a Session.")
        given = signature.bind(*args, **kwargs).arguments
        with tf.name_scope(given.get("name") or define.__name__):
            amounts, result = define(*args, **kwargs)
            totals = [
                Variable(
                    functools.partial(tf.zeros, x.shape, x.dtype), False, _COLLECTIONS, name=key
                )
                for key, x in amounts.items()
            ]
            value = tf.identity(result(*totals), name="value")
            updated = [t.assign_add(x) for t, x in zip(totals, amounts.values(), strict=True)]
            update = tf.identity(getattr(result, "update", result)(*updated), name="update_op")
        add_to_collections(given.get("metrics_collections") or (), value)
        add_to_collections(given.get("updates_collections") or (), update)
        return value, update

    return metric


def aligned(labels: Any, predictions: Any) -> tuple[Any, Any]:
    """Labels and predictions with one shape, dropping a last axis of size 1 from either."""
    labels = without_trailing_one(labels, tf.convert_to_tensor(predictions).shape.rank)
    predictions = without_trailing_one(predictions, labels.shape.rank)
    predictions.shape.assert_is_compatible_with(labels.shape)
    return labels, predictions


def weight_of_each(weights: Any, values: Any) -> Any:
    """A float32 weight for each value."""
    weights = without_trailing_one(1.0 if weights is None else weights, values.shape.rank)
    if weights.shape.rank and weights.shape.rank + 1 == values.shape.rank:
        weights = weights[..., None]
    return broadcast_weights(weights, tf.zeros_like(values, tf.float32))
