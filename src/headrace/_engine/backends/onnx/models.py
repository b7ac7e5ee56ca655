"""Turns a function with fixed input shapes into an ONNX model."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.backends.onnx import arithmetic, arrays, windows
from headrace._engine.backends.onnx.builder import (
    MOVABLE,
    TYPE_NUMBERS,
    Builder,
    UnsupportedError,
    Value,
    check_tensors,
)
from headrace._engine.core import errors
from headrace._engine.core.extras import install_advice
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Operation
from headrace._engine.core.static import static_value

_RULE_MODULES = arithmetic, arrays, windows  # Importing them registers their rules.
OPSET, IR_VERSION = 18, 8


def optional_module(name: str) -> Any:
    """Import `onnx` or `onnxruntime`."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(f"This needs {name}. {install_advice('onnx')}") from error


def refusal(node: Operation, used_ports: Sequence[int]) -> str | None:
    """Why a node, with the static shapes that it has, cannot be lowered. None if it can."""
    inputs = [Value("", static_value(tensor)) for tensor in node.inputs]
    try:
        outputs = Builder().lower(node, inputs)
    except UnsupportedError as error:
        return str(error)
    missing = [port for port in used_ports if outputs[port] is None]
    return f"ONNX has nothing for its output {missing[0]}" if missing else None


def _lowered(function: Function, builder: Builder, input_names: Sequence[str]) -> list[Any]:
    values: dict[int, Any] = {
        id(t): Value(name) for t, name in zip(function.inputs, input_names, strict=True)
    }
    refused: dict[tuple[str, str], list[str]] = {}
    for node in function.nodes:
        try:
            inputs = [values[id(tensor)] for tensor in node.inputs]
            if None in inputs:
                raise UnsupportedError("it reads an output that ONNX does not have")
            outputs = builder.lower(node, inputs)
        except UnsupportedError as error:
            outputs = [Value("")] * len(node.outputs)
            if node.type != "Const":  # The op that reads it tells more.
                refused.setdefault((node.type, str(error)), []).append(node.origin.name)
        values.update(zip(map(id, node.outputs), outputs, strict=True))
    results = [values[id(tensor)] for tensor in function.outputs]
    try:
        # An empty input, such as a list of no axes, matters only to a node that reads it.
        needed = [t for t in function.inputs if 0 not in t.shape or t.dtype not in MOVABLE]
        check_tensors([*needed, *function.outputs])
        if None in results:
            raise UnsupportedError("ONNX does not have it")
    except UnsupportedError as error:
        refused["An input or output", str(error)] = []
    if refused:
        lines = [f"\n  {op}: {why} {names[:3] or ''}" for (op, why), names in refused.items()]
        raise errors.UnimplementedError.of("These ops cannot be lowered to ONNX:" + "".join(lines))
    return results


def to_model(function: Function, input_names: Sequence[str], output_names: Sequence[str]) -> Any:
    """The ModelProto of a cleaned function. One error lists all that cannot be lowered."""
    taken = [*input_names, *output_names]
    builder = Builder("_" * (1 + max(len(name) - len(name.lstrip("_")) for name in taken)))
    for value, name in zip(_lowered(function, builder, input_names), output_names, strict=True):
        builder.nodes.append(("Identity", [builder.name_of(value)], [name], {}))
    onnx = optional_module("onnx")
    helper = onnx.helper

    def declared(tensors: Sequence[Any], names: Sequence[str]) -> list[Any]:
        pairs = zip(tensors, names, strict=True)
        return [
            helper.make_tensor_value_info(n, TYPE_NUMBERS[t.dtype.name], list(t.shape))
            for t, n in pairs
        ]

    graph = helper.make_graph(
        [
            helper.make_node(op, inputs, outputs, **attrs)
            for op, inputs, outputs, attrs in builder.nodes
        ],
        function.name,
        declared(function.inputs, input_names),
        declared(function.outputs, output_names),
        [
            onnx.numpy_helper.from_array(np.array(x, order="C"), name)
            for name, x in builder.constants.items()
        ],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="headrace"
    )
