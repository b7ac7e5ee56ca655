"""Sets up one run of a model file on arrays from .npy or .npz files."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._cli import _models
from headrace._engine.backends.session import Session
from headrace._engine.core.file_access import passing_models_own
from headrace._engine.core.function import Function
from headrace._engine.core.graph import Graph
from headrace._engine.core.tensor import SymbolicTensor
from headrace._engine.formats import model_files
from headrace._engine.formats.meta_graphs import import_meta_graph
from headrace._engine.formats.saved_model.loading_v1 import load_into_session
from headrace._engine.formats.saved_model.structures import element_of


def run_parser(command: str, description: str) -> argparse.ArgumentParser:
    """A parser with the arguments that `prepare_run` reads."""
    parser = _models.model_parser(command, description)
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="*",
        help="NAME=FILE.npy, FILE.npz with one array for each name, or FILE.npy for the only input",
    )
    help_text = "an output or tensor to compute (may be repeated); by default all outputs"
    parser.add_argument("--fetch", metavar="NAME", action="append", help=help_text)
    return parser


def _read_inputs(items: list[str]) -> dict[str, np.ndarray]:
    """The arrays by name. One that has no name is under ""."""
    arrays: dict[str, np.ndarray] = {}
    for item in items:
        name, _, path = ("", "", item) if os.path.exists(item) else item.rpartition("=")
        try:
            loaded = np.load(path, allow_pickle=False)
            found = {name: loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except OSError:
            raise
        except Exception as error:
            raise ValueError(
                f"{path} is not a .npy or .npz file of plain arrays: {error}"
            ) from None
        if repeated := found.keys() & arrays.keys():
            raise ValueError(f"More than one array is given for the input {min(repeated)!r}.")
        arrays |= found
    return arrays


@passing_models_own()
def _open(options: argparse.Namespace) -> tuple[Session, dict[str, Any], dict[str, Any]]:
    """A Session with the model's state, and its inputs and outputs by name."""
    model, graph = model_files.open_model(options.model), Graph()
    meta_graph, session = model.meta_graph(options.tags), Session(graph=graph)
    if model.kind == model_files.SAVED_MODEL:
        load_into_session(session, meta_graph.meta_info_def.tags, model.source.name)
    else:
        import_meta_graph(meta_graph, graph, source=model.source)
        saver = meta_graph.saver_def
        if model.checkpoint is not None and saver.restore_op_name:
            session.run(saver.restore_op_name, {saver.filename_tensor_name: model.checkpoint})
    if options.signature or _models.signatures_of(meta_graph):
        signature = meta_graph.signature_def[
            _models.chosen_signature(meta_graph, options.signature)
        ]
        inputs, outputs = (
            {name: element_of(side[name], graph) for name in sorted(side)}
            for side in (signature.inputs, signature.outputs)
        )
        return session, inputs, outputs
    inputs = {node.name: node.outputs[0] for node in graph.nodes if node.type == "Placeholder"}
    nodes = map(graph.get_operation_by_name, model_files.likely_outputs(meta_graph.graph_def))
    return session, inputs, {node.name: node.outputs[0] for node in nodes if node.outputs}


def _tensor(graph: Graph, name: str, known: dict[str, Any]) -> SymbolicTensor:
    try:
        tensor = (
            known[name]
            if name in known
            else graph.as_graph_element(name + ":0" * (":" not in name))
        )
    except (KeyError, ValueError):
        raise ValueError(f"The model has nothing named {name!r}. It has {list(known)}.") from None
    if not isinstance(tensor, SymbolicTensor):
        raise ValueError(f"{name!r} is a {type(tensor).__name__}, which no array can stand for.")
    return tensor


def _checked(array: np.ndarray, tensor: SymbolicTensor, name: str) -> np.ndarray:
    """Feeding casts to the tensor's dtype. That must not wrap integers or drop fractions."""
    wanted = tensor.dtype.numpy
    is_text = array.dtype.kind in "SU"
    if is_text == (wanted.kind == "O") and (
        is_text
        or tensor.dtype.is_complex
        or (tensor.dtype.is_floating and array.dtype.kind != "c")
        or np.array_equal(array, array.astype(wanted))
    ):
        return array
    raise ValueError(
        f"The input {name!r} is {tensor.dtype.name}, and cannot hold these {array.dtype} values."
    )


def open_run(
    options: argparse.Namespace, invent: Callable[[str, SymbolicTensor], np.ndarray] | None = None
) -> tuple[Session, dict[str, Any], dict[str, Any], dict[str, np.ndarray]]:
    """A Session, and by name the fetches, the fed tensors and their arrays.

    `invent` makes the value of an input that was not given.
    """
    arrays = _read_inputs(options.inputs)
    session, inputs, outputs = _open(options)
    graph = session.graph
    fetches = {name: _tensor(graph, name, outputs) for name in options.fetch or outputs}
    if not fetches:
        raise ValueError("The model has no obvious outputs. Name them with --fetch.")
    tensors = {name: _tensor(graph, name, inputs) for name in arrays if name}
    needed = Function("predict", graph, [*tensors.values()], [*fetches.values()]).nodes
    unfed = [name for name, x in inputs.items() if getattr(x, "op", None) in needed]
    required = [name for name in unfed if inputs[name].op.type == "Placeholder"]
    if "" in arrays:
        if len(required or unfed) != 1:
            raise ValueError(f"Say which input each array is for, as NAME=FILE. It needs {unfed}.")
        only, required = (required or unfed)[0], []
        tensors[only], arrays[only] = inputs[only], arrays.pop("")
    for name in required:
        if invent is None:
            raise ValueError(f"The model needs values for {required}. Give each as NAME=FILE.npy.")
        tensors[name], arrays[name] = inputs[name], invent(name, inputs[name])
    checked = {name: _checked(x, tensors[name], name) for name, x in arrays.items()}
    return session, fetches, tensors, checked


def prepare_run(
    options: argparse.Namespace, invent: Callable[[str, SymbolicTensor], np.ndarray] | None = None
) -> Callable[[], dict[str, Any]]:
    """Load the model and its inputs, and return the function that runs it."""
    session, fetches, tensors, arrays = open_run(options, invent)
    feeds = {tensors[name].name: array for name, array in arrays.items()}
    return lambda: session.run(fetches, feeds)
