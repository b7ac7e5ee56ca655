"""`headrace offload`: fuses a model for an accelerator, and compares it with the host."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from headrace._cli import _models
from headrace._cli._frozen import frozen_model
from headrace._cli._model_runs import run_parser
from headrace._engine.backends.session import Session
from headrace._engine.formats.message_files import write_message
from headrace.offload import fuse, placement
from headrace.offload._graphs import imported


def _report(graph_def: Any, reasons: dict[str, str | None]) -> None:
    types = {node.name: node.op for node in graph_def.node}
    counts = collections.Counter((why, types[name]) for name, why in reasons.items())
    for title, stays in (("On the accelerator", False), ("On the host", True)):
        rows = [(count, op, why) for (why, op), count in counts.most_common() if bool(why) == stays]
        print(f"{title}: {sum(row[0] for row in rows)} nodes")
        for count, op, why in rows:
            print(_models.printable(f"{count:7} {op}" + (f": {why}" if why else "")))


def _difference(got: Any, expected: Any) -> float:
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape or got.dtype.kind in "OS":
        return 0.0 if np.array_equal(got, expected) else np.inf
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return float(
        np.abs(np.subtract(got[~same], expected[~same], dtype=np.complex128)).max(initial=0)
    )


def main(arguments: list[str]) -> None:
    """Fuse a model, run it, and write the fused graph."""
    parser = run_parser("offload", "Hand what it can of a model to an accelerator.")
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="fused.pb", help="the fused GraphDef"
    )
    parser.add_argument(
        "--provider", default="CPU", help="of ONNX Runtime: CPU, QNN, CUDA, CoreML, OpenVINO"
    )
    parser.add_argument(
        "--option", metavar="KEY=VALUE", action="append", default=[], help="for the provider"
    )
    options = parser.parse_intermixed_args(arguments)
    if not all("=" in item for item in options.option):
        parser.error("an option has the form KEY=VALUE")
    settings = dict(item.split("=", 1) for item in options.option) | {"provider": options.provider}
    with _models.reporting_errors("offload"):
        graph_def, inputs, expected = frozen_model(options)
        _report(graph_def, placement(graph_def, inputs=inputs, outputs=[*expected]))
        fused = fuse(graph_def, inputs=inputs, outputs=[*expected], options=settings)
        results = Session(graph=imported(fused)).run(
            [f"{n}:0" for n in expected], {f"{n}:0": x for n, x in inputs.items()}
        )
        for (name, value), result in zip(expected.items(), results, strict=True):
            gap = _difference(result, value)
            print(f"Largest difference from the host in {_models.printable(name)}: {gap:.3g}")
        write_message(fused, options.output)
        count = sum(node.op == "RemoteFusedGraphExecute" for node in fused.node)
        print(f"Wrote {options.output}, with {count} fused node{'s' * (count != 1)}.")
