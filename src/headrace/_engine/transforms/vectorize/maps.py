"""`tf.map_fn` and `tf.vectorized_map`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, errors, nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor, convert_to_tensor_or_composite
from headrace._engine.core.graph import Operation
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.state import state
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import EagerTensor, Tensor, TensorSpec
from headrace._engine.ragged.tensor import RaggedTensorSpec
from headrace._engine.transforms import autograph
from headrace._engine.transforms.control.bodies import stand_in
from headrace._engine.transforms.control.loops import without_gradient
from headrace._engine.transforms.control.rows import Traced, map_rows, row_count, row_spec
from headrace._engine.transforms.vectorize.batches import map_like_a_loop, map_vectorized
from headrace._engine.transforms.vectorize.composites import batching_of, can_batch, flat_specs


def _converted_elems(elems: Any) -> list[Any]:
    values = [convert_to_tensor_or_composite(leaf, name="elem") for leaf in nest.flatten(elems)]
    if not values:
        raise ValueError(f"elems must hold at least one tensor, got {elems!r}.")
    if any(value.shape.rank == 0 for value in values):
        if len(values) == 1:
            raise ValueError("elems must be a 1+ dimensional Tensor, not a scalar.")
        raise ValueError("The elements in elems must be 1+ dimensional Tensors, not scalars.")
    return values


def _default_spec(value: Any) -> Any:
    if isinstance(value, Tensor):
        return TensorSpec(None, value.dtype)
    if hasattr(value, "dense_shape"):
        raise TypeError(
            f"To map over a {type(value).__name__}, pass fn_output_signature, such as a dtype or "
            "a tf.SparseTensorSpec. To change only its values, use tf.sparse.map_values."
        )
    spec = value._type_spec._unbatch()
    if isinstance(spec, RaggedTensorSpec):  # The function may change the lengths.
        sizes = (
            spec.shape.sizes
            and [None] * (spec.ragged_rank + 1) + spec.shape[spec.ragged_rank + 1 :]
        )
        return RaggedTensorSpec(sizes, spec.dtype, spec.ragged_rank, spec.row_splits_dtype)
    return spec


def _result_tensors(spec: Any, value: Any) -> list[Tensor]:
    if not isinstance(spec, TensorSpec):
        value = convert_to_tensor_or_composite(value)
        if not spec.is_compatible_with(value):
            raise ValueError(f"fn must return a {spec}, but it returned a {value._type_spec}.")
        return batching_of(spec)._to_tensor_list(value)
    if isinstance(value, CompositeTensor) and not isinstance(value, IndexedSlices):
        raise ValueError(f"fn returned a {value._type_spec}: pass that as fn_output_signature.")
    tensor = convert_to_tensor(value, dtype_hint=spec.dtype)
    if tensor.dtype is not spec.dtype:
        raise errors.InvalidArgumentError.of(
            f"map_fn expected fn to return {spec.dtype.name}, but it returned {tensor.dtype.name}. "
            "Pass its dtype as fn_output_signature."
        )
    tensor.set_shape(spec.shape)
    return [tensor]


def _row_tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return batching_of(value._type_spec)._to_batched_tensor_list(value)


def _values(specs: list[Any], tensors: list[Tensor]) -> list[Any]:
    remaining = iter(tensors)
    parts = [[next(remaining) for _ in flat_specs(spec)] for spec in specs]
    return [
        own[0]
        if isinstance(spec, TensorSpec)
        else batching_of(spec)._from_compatible_tensor_list(own)
        for spec, own in zip(specs, parts, strict=True)
    ]


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """Apply `fn` to each row of `elems`, a nest of tensors, and stack its results.

    `fn_output_signature`, or `dtype`, is a nest of dtypes or TypeSpecs that describes one result
    if it is not like a row. In a graph, a function without effects runs on many rows at once.
    `parallel_iterations`, `swap_memory` and `infer_shape` are hints.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, got {fn!r}.")
    signature = dtype if fn_output_signature is None else fn_output_signature
    with op_scope(name, "map"):
        values = _converted_elems(elems)
        if signature is None:
            signature, specs = elems, [*map(_default_spec, values)]
        else:
            leaves = nest.flatten(signature)
            specs = [s if isinstance(s, TypeSpec) else TensorSpec(None, s) for s in leaves]
        tensors = [tensor for value in values for tensor in _row_tensors(value)]
        row_specs = [value._type_spec._unbatch() for value in values]
        function = autograph.converted_if_active(fn)

        def row(parts: list[Tensor]) -> list[Tensor]:
            result = function(nest.pack_sequence_as(elems, _values(row_specs, parts)))
            nest.assert_same_structure(signature, result)
            pairs = zip(specs, nest.flatten(result), strict=True)
            return [tensor for pair in pairs for tensor in _result_tensors(*pair)]

        count = row_count(tensors)
        if state.graph is not None:
            results = map_like_a_loop(Traced("map", [*map(row_spec, tensors)], row), tensors, count)
        elif static_int(count):
            results = map_rows(row, tensors, count)
        else:
            results = [_no_rows(spec, flat) for spec in specs for flat in flat_specs(spec)]
        stacked = _values([spec._batch(static_int(count)) for spec in specs], results)
        return nest.pack_sequence_as(signature, stacked if back_prop else without_gradient(stacked))


def _no_rows(whole: Any, spec: TensorSpec) -> Tensor:
    if isinstance(whole, RaggedTensorSpec):
        return EagerTensor(np.empty(0, object), dtypes.variant)
    if spec.dtype is dtypes.variant:
        raise errors.InvalidArgumentError.of("map_fn needs a row to make a composite tensor from.")
    return stand_in(TensorSpec([0, *(spec.shape.sizes or ())], spec.dtype))


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """Like `map_fn`, but each op of `fn` runs for all rows before the next op does.

    A tensor with a single row is repeated. An op that cannot be vectorized runs once per row,
    without a warning, or raises ValueError if `fallback_to_while_loop` is False.
    """
    with op_scope(None, "vectorized_map"):
        values = _converted_elems(nest.flatten(elems, expand_composites=True))
        varying = [value for value in values if value.shape[0] != 1] or values
        function, structure = autograph.converted(fn), []

        def row(parts: list[Tensor]) -> list[Tensor]:
            given = dict(zip(map(id, varying), parts, strict=True))
            leaves = [given[id(v)] if id(v) in given else v[0] for v in values]
            result = function(nest.pack_sequence_as(elems, leaves, expand_composites=True))
            structure.append(nest.map_structure(_vectorized_result, result))
            return [leaf for leaf in nest.flatten(structure, True) if leaf is not None]

        traced = Traced("vectorized_map", [*map(row_spec, varying)], row)
        results = iter(map_vectorized(traced, varying, fallback_to_while_loop))
        leaves = [None if leaf is None else next(results) for leaf in nest.flatten(structure, True)]
        stacked = nest.map_structure(_with_batch_axis, structure[0])
        return nest.pack_sequence_as(stacked, leaves, expand_composites=True)


def _vectorized_result(leaf: Any) -> Any:
    if leaf is None or isinstance(leaf, Operation):
        return None
    if isinstance(leaf, IndexedSlices):
        return convert_to_tensor(leaf)
    if isinstance(leaf, CompositeTensor) and can_batch(leaf._type_spec):
        raise TypeError(f"vectorized_map cannot stack a {type(leaf).__name__}. Use tf.map_fn.")
    return convert_to_tensor_or_composite(leaf)


def _with_batch_axis(leaf: Any) -> Any:
    return leaf._type_spec._batch(None) if isinstance(leaf, CompositeTensor) else leaf
