"""Whole graphs as standard ONNX."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from headrace._engine.backends.onnx.models import to_model
from headrace.offload._graphs import Cut, specialized


def to_onnx(graph_def: Any, *, inputs: Mapping[str, Any], outputs: Sequence[str]) -> Any:
    """A frozen graph as an ONNX ModelProto, for inputs shaped like the examples.

    Its inputs and outputs have the names as they are written here.
    """
    cut = Cut(graph_def, inputs)
    function = specialized(cut.function(outputs), list(cut.examples.values()))
    if len({*inputs, *outputs}) != len(inputs) + len(outputs):
        raise ValueError("In ONNX, each input and output needs a name of its own.")
    return to_model(function, list(inputs), list(outputs))
