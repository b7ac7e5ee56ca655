"""Helpers for losses and optimizers."""

from headrace._alias.graph_tools import broadcast_weights, is_resource_variable

__all__ = ["broadcast_weights", "is_resource_variable"]
