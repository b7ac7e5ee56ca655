"""Helpers for training."""

from headrace._alias.keras2 import (
    is_mixed_precision_graph_rewrite_enabled,
    offer_callback as set_using_mixed_precision_policy,
    update_checkpoint_state,
)
from headrace.compat.v1.train._moving_averages import assign_moving_average

__all__ = [
    "assign_moving_average", "is_mixed_precision_graph_rewrite_enabled",
    "set_using_mixed_precision_policy", "update_checkpoint_state",
]  # fmt: skip
