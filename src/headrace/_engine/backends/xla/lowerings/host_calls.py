"""Work that a replicated program hands to the host: summaries, and whole functions."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from headrace._engine.backends.xla.effects import current_effects
from headrace._engine.backends.xla.lowering import NeedsValues, Value, lowers_objects
from headrace._engine.backends.xla.values import Foreign, Slot, is_traced
from headrace._engine.compiler.pipeline import specialize
from headrace._engine.core.dispatch import run_reference
from headrace._engine.core.function import Function
from headrace._engine.core.lookup import raw
from headrace._engine.core.origin import Origin
from headrace._engine.core.resources import VariableCell, box
from headrace._engine.core.state import override, state


class HostHandle(Foreign):
    """A table, a writer or another resource that the program is compiled for."""

    def __init__(self, handle: np.ndarray) -> None:
        self._handle = handle

    def on_host(self) -> np.ndarray:
        return self._handle


@lowers_objects("WriteSummary")
def _write_summary(writer: Value, *rest: Value, origin: Origin, **attrs: Any) -> None:
    if not isinstance(writer, HostHandle):
        raise NeedsValues("only the host writes summaries.", [])
    kernel = run_reference(raw.WriteSummary, attrs, origin)
    current_effects().call_host(kernel, [writer, *rest])


def _as_bytes(x: Value) -> Value:
    """Callbacks may run in a thread where JAX cuts 64-bit numbers short, so bytes travel."""
    x = jnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
    return x.astype(np.uint8) if x.dtype == bool else lax.bitcast_convert_type(x, np.uint8)


def _from_bytes(data: Value, shape: tuple[int, ...], dtype: np.dtype) -> Value:
    if dtype.kind == "c":
        pairs = _from_bytes(data, (*shape, 2), np.finfo(dtype).dtype)
        return lax.complex(pairs[..., 0], pairs[..., 1])
    if dtype.itemsize > 1:
        return lax.bitcast_convert_type(data.reshape(*shape, dtype.itemsize), dtype)
    return (data != 0 if dtype.kind == "b" else lax.bitcast_convert_type(data, dtype)).reshape(
        shape
    )


def _result_types(f: Function, inputs: list[Value]) -> list[tuple[tuple[int, ...], np.dtype]]:
    outputs = f.outputs
    if not all(x.shape.is_fully_defined() for x in outputs):
        outputs = specialize(f, [x.shape for x in inputs]).outputs
    if not all(x.shape.is_fully_defined() and x.dtype.numpy.kind != "O" for x in outputs):
        raise NeedsValues(f"its results must be numbers of known shapes, but are {outputs}.", [])
    return [(tuple(x.shape.as_list()), x.dtype.numpy) for x in outputs]


@lowers_objects("_OnHost")
def _on_host(inputs: list[Value], *, f: Function) -> list[Value]:
    types, store = _result_types(f, inputs), state.store
    values = [x.value if isinstance(x, Slot) else x for x in inputs]
    traced = {i: (x.shape, x.dtype) for i, x in enumerate(values) if is_traced(x)}
    fixed = [None if is_traced(x) else x.on_host() if isinstance(x, Foreign) else x for x in values]
    variables = {i: x.name for i, x in enumerate(inputs) if isinstance(x, Slot)}

    def callback(*data: Any) -> list[np.ndarray]:
        arrays: list[Any] = list(fixed)
        for (index, (shape, dtype)), own in zip(traced.items(), data, strict=True):
            arrays[index] = np.array(own).ravel().view(dtype).reshape(shape)
        cells = {index: VariableCell(name) for index, name in variables.items()}
        for index, cell in cells.items():
            cell.assign(arrays[index])
            arrays[index] = box(cell)
        versions = [cell.version for cell in cells.values()]
        with override(state, store=store):
            results = f.run(arrays)
        if versions != [cell.version for cell in cells.values()]:
            raise ValueError("Outside compilation cannot change a variable. Return the new value.")
        return [np.ascontiguousarray(x).ravel().view(np.uint8) for x in results]

    sizes = [int(np.prod(shape)) * dtype.itemsize for shape, dtype in types]
    declared = [jax.ShapeDtypeStruct((size,), np.uint8) for size in sizes]
    current_effects().calls_host = True
    results = io_callback(callback, declared, *[_as_bytes(values[index]) for index in traced])
    return [_from_bytes(data, *own) for data, own in zip(results, types, strict=True)]
