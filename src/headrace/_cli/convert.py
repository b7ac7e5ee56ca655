"""`headrace convert`: writes a model as standard ONNX."""

from __future__ import annotations

from headrace._cli import _models
from headrace._cli._frozen import frozen_model
from headrace._cli._model_runs import run_parser
from headrace._engine.formats.message_files import write_atomically
from headrace.offload import to_onnx


def main(arguments: list[str]) -> None:
    """Convert a model for the shapes of its example inputs."""
    parser = run_parser("convert", "Write a model as ONNX. Example inputs set its shapes.")
    parser.usage = "%(prog)s MODEL OUT.onnx [INPUT ...] [options]"
    options = parser.parse_intermixed_args(arguments)
    targets = [item for item in options.inputs if item.endswith(".onnx")]
    if len(targets) != 1:
        parser.error("name one file to write, ending in .onnx")
    options.inputs.remove(targets[0])
    with _models.reporting_errors("convert"):
        graph_def, inputs, expected = frozen_model(options)
        write_atomically(
            targets[0], to_onnx(graph_def, inputs=inputs, outputs=[*expected]).SerializeToString()
        )
        for side, arrays in (("input", inputs), ("output", expected)):
            for name, array in arrays.items():
                print(f"{side} {_models.printable(name)}: {array.dtype} {array.shape}")
