"""`headrace profile`: times each op of a model file."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable

import numpy as np

from headrace._cli import _models
from headrace._cli._model_runs import prepare_run, run_parser
from headrace._engine.backends.cpu.profiling import Profile
from headrace._engine.core.tensor import SymbolicTensor

_WARM_UP_RUNS = 3  # Enough for a plan to be made and its weights packed.


def _invented(name: str, tensor: SymbolicTensor, batch: int) -> np.ndarray:
    """Random floats, or zeros, which are valid as indices."""
    sizes, dtype = tensor.shape.sizes, tensor.dtype
    if sizes is None or None in sizes[1:] or dtype.numpy.kind == "O":
        raise ValueError(
            f"Cannot make up the input {name!r}, a {dtype.name} of shape {tensor.shape}. "
            "Give it as NAME=FILE.npy."
        )
    shape = tuple(batch if size is None else size for size in sizes)
    kind = "random" if dtype.is_floating else "zero"
    print(f"{_models.printable(name)}: {kind} {dtype.name} {shape}")
    values = np.random.default_rng(0).random(shape) if dtype.is_floating else np.zeros(shape)
    return np.asarray(values, dtype.numpy)


def _milliseconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e3


def main(arguments: list[str]) -> None:
    """Run a model several times, and print the time of each op."""
    parser = run_parser("profile", "Time each op of a model file. Missing inputs are made up.")
    parser.add_argument("--runs", type=int, default=10, help="how many runs to time (default 10)")
    help_text = "the first size of made-up inputs, where the model leaves it open (default 1)"
    parser.add_argument("--batch", type=int, default=1, help=help_text)
    parser.add_argument("--trace", metavar="FILE", help="write a trace for ui.perfetto.dev")
    options = parser.parse_intermixed_args(arguments)
    if min(options.runs, options.batch) < 1:
        parser.error("--runs and --batch must be at least 1")
    with _models.reporting_errors("profile"):
        run = prepare_run(options, lambda name, tensor: _invented(name, tensor, options.batch))
        first, *_ = [_milliseconds(run) for _ in range(_WARM_UP_RUNS)]
        usual = statistics.median(_milliseconds(run) for _ in range(options.runs))
        with Profile() as profile:
            for _ in range(options.runs):
                run()
        print(f"First run {first:.3f} ms, then {usual:.3f} ms (median, not profiled).")
        print(f"Totals of {options.runs} profiled runs:\n")
        print(_models.printable(profile.table(), allowed="\n"))
        if options.trace:
            profile.write_trace(options.trace)
