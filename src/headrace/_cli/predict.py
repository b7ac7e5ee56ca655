"""`headrace predict`: runs a model file on arrays from .npy or .npz files."""

from __future__ import annotations

import io
import zipfile

import numpy as np

from headrace._cli import _models
from headrace._cli._model_runs import prepare_run, run_parser
from headrace._engine.formats.message_files import write_atomically


def _write(results: dict[str, np.ndarray], path: str) -> None:
    buffer = io.BytesIO()
    if not path.endswith(".npy"):
        with zipfile.ZipFile(buffer, "w") as archive:  # np.savez cannot take every name.
            for name, array in results.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)
    elif len(results) == 1:
        np.save(buffer, next(iter(results.values())), allow_pickle=False)
    else:
        raise ValueError(f"A .npy file holds one of {list(results)}. Use .npz, or --fetch.")
    write_atomically(path, buffer.getvalue())


def main(arguments: list[str]) -> None:
    """Run a model, and print its results or write them to a file."""
    parser = run_parser("predict", "Run a model file on arrays.")
    help_text = "a .npy or .npz file for the results"
    parser.add_argument("-o", "--output", metavar="FILE", help=help_text)
    options = parser.parse_intermixed_args(arguments)
    with _models.reporting_errors("predict"):
        results = {name: np.asarray(value) for name, value in prepare_run(options)().items()}
        results |= {name: x.astype(bytes) for name, x in results.items() if x.dtype.kind == "O"}
        if options.output:
            _write(results, options.output)
        for name, array in results.items():
            print(f"{_models.printable(name)}: {array.dtype} {array.shape}")
            if not options.output:
                print(array)
