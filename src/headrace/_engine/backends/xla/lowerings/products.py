"""Matrix products and einsum."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

from headrace._engine.backends.xla.lowering import Value, lowers
from headrace._engine.backends.xla.lowerings._arrays import (
    lower_all,
)
from headrace._engine.ops.einsum import label_sizes, spell_out
from headrace._engine.ops.matmul import adjoint_array


def accumulator(dtype: np.dtype) -> Any:
    """The dtype to sum products in. The operands stay narrow, which accelerators are fastest at."""
    return np.float32 if dtype in (jnp.float16, jnp.bfloat16) else dtype


def _product(a: Value, b: Value) -> Value:
    return jnp.matmul(a, b, preferred_element_type=accumulator(jnp.result_type(a, b)))


@lowers("MatMul", "SparseMatMul")
def _mat_mul(a: Value, b: Value, *, transpose_a: bool, transpose_b: bool) -> Value:
    return _product(a.T if transpose_a else a, b.T if transpose_b else b)


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _batch_mat_mul(x: Value, y: Value, *, adj_x: bool, adj_y: bool, Tout: Any = None) -> Value:
    if Tout is not None:
        x, y = x.astype(Tout.numpy), y.astype(Tout.numpy)
    return _product(adjoint_array(x) if adj_x else x, adjoint_array(y) if adj_y else y)


lower_all({"Cross": jnp.cross}, wide=True)


@lowers("Einsum")
def _einsum(inputs: list[Value], *, equation: str) -> Value:
    sizes = label_sizes(equation, tuple(x.shape for x in inputs))
    terms, output, _ = spell_out(equation, tuple(x.ndim for x in inputs))
    distinct, wide = "".join(dict.fromkeys(output)), accumulator(inputs[0].dtype)
    result = jnp.einsum(f"{','.join(terms)}->{distinct}", *inputs, preferred_element_type=wide)
    if distinct == output:
        return result
    # A label that the output repeats lays the values on a diagonal.
    places = dict(zip(distinct, np.indices(result.shape, sparse=True), strict=True))
    zeros = jnp.zeros([sizes[label] for label in output], result.dtype)
    return zeros.at[tuple(places[label] for label in output)].set(result)
