"""`headrace show`: describes a model file without running it."""

from __future__ import annotations

import collections
import itertools
import math
import shutil
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from headrace._cli import _models
from headrace._cli._drawing import draw
from headrace._engine.core import dtypes
from headrace._engine.core.lookup import find_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.formats import model_files
from headrace._engine.formats.checkpoints.object_graph import OBJECT_GRAPH_KEY
from headrace._engine.formats.checkpoints.reader import open_checkpoint
from headrace._engine.formats.function_library import FunctionLibrary
from headrace._engine.formats.graph_editing import extract_sub_graph, node_name
from headrace._engine.formats.graph_export import function_as_graph_def
from headrace._engine.formats.message_files import write_atomically
from headrace._engine.transforms import legacy

_WIDEST_COLUMN = 100  # One very long name does not push aside all other rows.


def _section(title: str, rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns. They are never folded, so that a name can be copied."""
    cells = [[_models.printable(cell) for cell in row] for row in rows]
    columns = itertools.zip_longest(*cells, fillvalue="")
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in columns]
    if cells:
        print(f"\n{_models.printable(title)}")
    for row in cells:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _dtype_name(number: int) -> str:
    try:
        return dtypes.as_dtype(number).name
    except TypeError:
        return "?"


def _tensor_rows(side: str, infos: Any) -> list[tuple[object, ...]]:
    return [
        (
            side,
            key,
            _dtype_name(x.dtype),
            TensorShape(x.tensor_shape),
            x.name or x.WhichOneof("encoding"),
        )
        for key, x in sorted(infos.items())
    ]


def _ends(graph_def: Any) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for node in graph_def.node:
        if node.op in ("Placeholder", "PlaceholderV2"):
            shape = TensorShape(node.attr["shape"].shape if "shape" in node.attr else None)
            rows.append(("input", node.name, _dtype_name(node.attr["dtype"].type), shape))
    return rows + [("output", name) for name in model_files.likely_outputs(graph_def)]


def _show_graph(meta_graph: Any) -> None:
    info, graph_def = meta_graph.meta_info_def, meta_graph.graph_def
    functions = {each.signature.name: each for each in graph_def.library.function}
    facts = {
        "tags": ", ".join(info.tags),
        "written by": info.tensorflow_version and f"TensorFlow {info.tensorflow_version}",
        "nodes": len(graph_def.node),
        "functions": len(functions),
    }
    _section("Graph", [row for row in facts.items() if row[1]])
    signatures = _models.signatures_of(meta_graph)
    for name, each in signatures.items():
        rows = _tensor_rows("input", each.inputs) + _tensor_rows("output", each.outputs)
        _section(f"Signature {name}", rows)
    if not signatures:
        _section("Placeholders, and nodes that nothing reads", _ends(graph_def))
    counts = collections.Counter(node.op for node in graph_def.node)
    counts.update(node.op for each in functions.values() for node in each.node_def)
    listed = ", ".join(f"{op} {count}" for op, count in counts.most_common())
    lines = textwrap.wrap(listed, max(shutil.get_terminal_size().columns - 2, 20))
    _section("Ops", [[line] for line in lines])
    missing = [(op, counts[op]) for op in sorted(counts) if op not in functions and not find_op(op)]
    _section("Unsupported ops, which matter only if an output needs them", missing)
    if not missing:
        print("\nAll ops are supported.")


def _show_values(prefix: str) -> None:
    reader = open_checkpoint(prefix)
    shapes = {key: shape for key, shape in reader.shapes.items() if key != OBJECT_GRAPH_KEY}
    rows = [
        (key.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE"), reader.dtypes[key].name, tuple(shape))
        for key, shape in sorted(shapes.items())
    ]
    total = sum(map(math.prod, shapes.values()))
    _section(f"Variables: {len(rows)}, with {total:,} values", rows)


def _drawn_graph(meta_graph: Any, signature: str | None) -> Any:
    """The whole graph, or what a signature runs, with the function that it calls opened up."""
    graph_def = meta_graph.graph_def
    if not _models.signatures_of(meta_graph):
        return graph_def
    outputs = meta_graph.signature_def[_models.chosen_signature(meta_graph, signature)].outputs
    names = {node_name(each.name) for each in outputs.values() if each.name}
    if missing := names - {node.name for node in graph_def.node}:
        raise ValueError(f"The signature's outputs {sorted(missing)} are not in the graph.")
    graph_def = extract_sub_graph(graph_def, names) if names else graph_def
    calls = [node for node in graph_def.node if node.op.endswith("PartitionedCall")]
    if len(calls) != 1 or names != {calls[0].name}:
        return graph_def
    library = FunctionLibrary(graph_def.library, graph_def.versions.producer)
    return function_as_graph_def(legacy.rewritten(library[calls[0].attr["f"].func.name]))[0]


def main(arguments: list[str]) -> None:
    """Print the signatures, variables and ops of a model."""
    parser = _models.model_parser("show", "Describe a model file without running it.")
    parser.add_argument("--svg", metavar="FILE", help="draw the graph, grouped by name scope")
    options = parser.parse_args(arguments)
    with _models.reporting_errors("show"):
        model = model_files.open_model(options.model)
        print(_models.printable(f"{model.source}: {model.kind}"))
        for meta_graph in [model.meta_graph(options.tags)] if options.tags else model.meta_graphs:
            _show_graph(meta_graph)
        if model.checkpoint is not None:
            _show_values(model.checkpoint)
        if options.svg:
            graph_def = _drawn_graph(model.meta_graph(options.tags), options.signature)
            write_atomically(options.svg, draw(graph_def).encode())
