"""Assertions, checks and printing."""

from __future__ import annotations

import itertools
import sys
import time
from typing import Any

import numpy as np

from headrace._engine.core.dtypes import FLOATS
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.resources import current_store
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._rules import Gradients, batch_elementwise, same_shape, scalar_shape
from headrace._engine.ops.ragged_packing import PackedRagged


def _element(value: Any, quoted: bool) -> str:
    if isinstance(value, bytes):
        text = value.decode(errors="backslashreplace")
        escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        return f'"{escaped}"' if quoted else text
    if isinstance(value, (bool, int)):
        return str(int(value))
    return str(value)


def _elements(array: np.ndarray, quoted: bool) -> list[str]:
    if array.dtype.kind not in "fcV":
        return [_element(value, quoted) for value in array.ravel().tolist()]
    if array.dtype.kind == "c":
        return [f"({z.real:g},{z.imag:g})" for z in array.ravel().tolist()]
    # The short form if it reads back as the same number, else enough digits for that.
    short, long = (15, 17) if array.dtype == np.float64 else (6, 9)
    numbers = array.astype(np.float64).ravel().tolist()
    texts = [f"{number:.{short}g}" for number in numbers]
    exact = np.array(list(map(float, texts))).astype(array.dtype) == array.ravel()
    return [t if ok else f"{n:.{long}g}" for t, n, ok in zip(texts, numbers, exact, strict=True)]


def _ragged_text(packed: PackedRagged, summarize: int) -> str:
    def text(level: int, start: int, limit: int) -> str:
        places = range(start, limit)
        cut = 0 <= 2 * summarize < len(places)
        kept = [*places[:summarize], *places[len(places) - summarize :]] if cut else places
        if level < len(packed.nested):
            rows = [text(level + 1, *packed.nested[level][i : i + 2]) for i in kept]
        elif packed.values.ndim > 1:
            inner = [PackedRagged([], packed.values[i]) for i in kept]
            rows = [_ragged_text(row, summarize) for row in inner]
        else:
            rows = _elements(packed.values[list(kept)], False)
            rows = [f"'{row}'" for row in rows] if packed.values.dtype.kind == "O" else rows
        rows[summarize:summarize] = ["..."] * cut
        return f"[{', '.join(rows)}]"

    return text(0, 0, len(packed.nested[0]) - 1 if packed.nested else len(packed.values))


def _nested_text(array: np.ndarray, summarize: int, depth: int = 0) -> str:
    """An array as `tf.print` shows it, with `summarize` items at each end of each axis."""
    if array.ndim == 0:
        if isinstance(array[()], PackedRagged):
            return _ragged_text(array[()], summarize)
        return _elements(array, quoted=True)[0]
    cut = 0 <= 2 * summarize < len(array)
    kept = np.concatenate([array[:summarize], array[len(array) - summarize :]]) if cut else array
    rows = (
        _elements(kept, True)
        if array.ndim == 1
        else [_nested_text(r, summarize, depth + 1) for r in kept]
    )
    rows[summarize:summarize] = ["..."] * cut
    gap = " " if array.ndim == 1 else "\n" * (array.ndim - 1) + " " * (depth + 1)
    return f"[{gap.join(rows)}]"


def _flat_text(array: np.ndarray, summarize: int) -> str:
    shown = array.ravel() if summarize < 0 else array.ravel()[:summarize]
    return f"[{' '.join(_elements(shown, False))}{'...' * (shown.size < array.size)}]"


assert_ = define_op("Assert", "condition: bool, data: *T ->", Effect.WRITES, summarize=3)


@assert_.kernel
def _assert_kernel(condition: np.ndarray, data: list[np.ndarray], *, summarize: int) -> None:
    if condition.size != 1:
        raise ValueError(f"the condition must be a scalar, but has shape {condition.shape}.")
    if not condition:
        raise ValueError("assertion failed: " + " ".join(_flat_text(x, summarize) for x in data))


def _define_check(op_type: str) -> None:
    op = define_op(op_type, "tensor: T -> output: T", Effect.WRITES, T=FLOATS, message=str)
    op.shape(same_shape)
    batch_elementwise(op)

    @op.kernel
    def kernel(x: np.ndarray, *, message: str) -> np.ndarray:
        found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
        if found:
            raise ValueError(f"{message} : Tensor had {' and '.join(found)} values")
        return x

    @op.gradient
    def gradient(call: OpCall, upstream: Tensor) -> Gradients:
        return (op(upstream, message=f"The gradient is not finite. {call.attrs['message']}"),)


_define_check("CheckNumerics")
_define_check("CheckNumericsV2")

string_format = define_op(
    "StringFormat", "inputs: *T -> output: string", template="%s", placeholder="%s", summarize=3
).no_gradient()
string_format.shape(scalar_shape)


@string_format.kernel
def _format_kernel(
    inputs: list[np.ndarray], *, template: str, placeholder: str, summarize: int
) -> bytes:
    parts = template.split(placeholder)
    if len(parts) != len(inputs) + 1:
        raise ValueError(
            f"the template has {len(parts) - 1} placeholders for {len(inputs)} inputs."
        )
    texts = [*(_nested_text(x, summarize) for x in inputs), ""]
    return "".join(a + b for a, b in zip(parts, texts, strict=True)).encode(
        "utf-8", "surrogateescape"
    )


print_v2 = define_op("PrintV2", "input: string ->", Effect.WRITES, output_stream="stderr", end="\n")


@print_v2.kernel
def _print_kernel(text: np.ndarray, *, output_stream: str, end: str, origin: Origin | None) -> None:
    line = text.item().decode(errors="backslashreplace") + end
    if output_stream.startswith("file://"):
        if origin is not None and origin.source is not None:
            raise PermissionError(13, "a model file may not print to a file", output_stream)
        with open(output_stream.removeprefix("file://"), "a", encoding="utf-8") as file:
            file.write(line)
    elif output_stream in ("stdout", "stderr", "log(info)", "log(warning)", "log(error)"):
        print(
            line, end="", file=sys.stdout if output_stream == "stdout" else sys.stderr, flush=True
        )
    else:
        raise ValueError(f"unknown output stream {output_stream!r}.")


print_v1 = define_op(
    "Print", "input: T, data: *U -> output: T", Effect.WRITES, message="", first_n=-1, summarize=3
)
print_v1.shape(same_shape)
print_v1.gradient(lambda call, upstream: [upstream] + [None] * (len(call.inputs) - 1))


@print_v1.kernel
def _print_v1_kernel(
    x: np.ndarray,
    data: list[np.ndarray],
    *,
    message: str,
    first_n: int,
    summarize: int,
    origin: Origin | None,
) -> np.ndarray:
    earlier = 0 if origin is None else next(current_store().get(origin, itertools.count))
    if first_n < 0 or earlier < first_n:
        print(message + "".join(_flat_text(item, summarize) for item in data), file=sys.stderr)
    return x


timestamp = define_op("Timestamp", "-> ts: float64", Effect.READS).no_gradient()
timestamp.shape(scalar_shape)
timestamp.kernel(lambda: time.time())
