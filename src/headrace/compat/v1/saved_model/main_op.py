"""The node that a loader runs after restoring the variables."""

from __future__ import annotations

from typing import Any

import headrace as tf

__all__ = ["main_op", "main_op_with_restore"]


def main_op() -> Any:
    """A node that initializes all variables and tables."""
    v1: Any = tf.compat.v1
    tables = v1.get_collection("table_initializer")
    return tf.group(v1.global_variables_initializer(), v1.local_variables_initializer(), *tables)


def main_op_with_restore(restore_op_name: Any) -> Any:
    """Like `main_op`, together with the node of this name, which restores variables."""
    first = main_op()
    return tf.group(first, first.graph.as_graph_element(restore_op_name))
