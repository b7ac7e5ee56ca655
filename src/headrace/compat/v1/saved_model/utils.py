"""Tensors as TensorInfo messages."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.graph import get_default_graph
from headrace._engine.core.state import state
from headrace._engine.formats.saved_model.structures import element_of, tensor_info

__all__ = ["build_tensor_info", "get_tensor_from_tensor_info"]


def build_tensor_info(tensor: Any) -> Any:
    """The name, dtype and shape of a graph's tensor or composite tensor."""
    if state.graph is None and not hasattr(tensor, "graph"):
        raise RuntimeError("build_tensor_info is not supported in eager execution.")
    return tensor_info(tensor)


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Any = None, import_scope: str | None = None
) -> Any:
    """The tensor or composite tensor that a TensorInfo names."""
    prefix = f"{import_scope}/" if import_scope else ""
    return element_of(tensor_info, graph or get_default_graph(), prefix)
