"""Elements as flat lists of tensors, and functions traced on them.

A dataset's element nests in tuples and dicts. A list is not a structure here, but a tensor.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import raw
from headrace._engine.core.sparse_tensor import SparseTensorValue, as_sparse
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.transforms.vectorize.composites import batching_of, can_batch


class NoneTensorSpec(TypeSpec):
    """The type of None within an element."""

    _is_composite = False
    value_type = type(None)
    _component_specs = ()

    @classmethod
    def from_value(cls, value: Any) -> NoneTensorSpec:
        """The type of None."""
        return cls()

    def _serialize(self) -> tuple[Any, ...]:
        return ()

    def _to_components(self, value: Any) -> Any:
        return ()

    def _from_components(self, components: Any) -> None:
        return None

    def _batch(self, batch_size: int | None = None) -> NoneTensorSpec:
        return self

    _unbatch = _batch


def _is_structure(value: Any) -> bool:
    is_sequence = isinstance(value, (list, range, SparseTensorValue))
    return nest.is_nested(value) and not is_sequence


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    """Like `nest.map_structure`, with lists as leaves."""
    if not _is_structure(structure):
        return function(structure)
    items = [map_leaves(function, child) for _, child in nest.children(structure)]
    return nest.sequence_like(structure, items)


def _value(leaf: Any, dtype: Any = None) -> Any:
    if isinstance(leaf, SparseTensorValue):
        return as_sparse(leaf)
    if leaf is None or (isinstance(leaf, CompositeTensor) and not isinstance(leaf, IndexedSlices)):
        return leaf
    if isinstance(leaf, list) and leaf and all(hasattr(each, "_variant_tensor") for each in leaf):
        spec = leaf[0]._type_spec.most_specific_common_supertype(x._type_spec for x in leaf)
        if spec is None:
            raise TypeError("The datasets in a list must all have the same element_spec.")
        return spec._batch(len(leaf))._from_components(raw.Pack([x._variant_tensor for x in leaf]))
    if hasattr(leaf, "flat_values"):  # A RaggedTensorValue.
        import headrace as tf

        return tf.RaggedTensor.from_nested_row_splits(leaf.flat_values, leaf.nested_row_splits)
    return convert_to_tensor(leaf, dtype)


def normalize(element: Any, like: Any = None) -> Any:
    """An element whose leaves are tensors, composite tensors or None. `like` suggests dtypes."""
    if like is None:
        return map_leaves(_value, element)
    pairs = zip(leaves_like(like, element), nest.flatten(like), strict=True)
    values = [
        _value(leaf, None if isinstance(leaf, Tensor) else getattr(spec, "dtype", None))
        for leaf, spec in pairs
    ]
    return nest.pack_sequence_as(like, values)


def leaves_like(spec: Any, element: Any) -> list[Any]:
    """The parts of an element that stand where a spec has leaves."""
    return nest.flatten_up_to(spec, element, check_types=False)


def spec_of(element: Any) -> Any:
    """The type of a normalized element."""
    return nest.map_structure(lambda x: NoneTensorSpec() if x is None else x._type_spec, element)


def _leaf_specs(spec: Any) -> list[TensorSpec]:
    if isinstance(spec, TensorSpec):
        return [spec]
    if can_batch(spec):
        packed = batching_of(spec)._flat_tensor_specs
        # Packed rows stay stacked as they are, so a batch has more axes than a single value.
        return [
            TensorSpec(None, each.dtype) if each.dtype is dtypes.variant else each
            for each in packed
        ]
    return nest.flatten(spec._component_specs, expand_composites=True)


def flat_specs(spec: Any) -> list[TensorSpec]:
    """The types of the tensors that carry an element."""
    return [each for leaf in nest.flatten(spec) for each in _leaf_specs(leaf)]


def flat_attrs(spec: Any) -> dict[str, Any]:
    """The same, as the attributes of an op."""
    specs = flat_specs(spec)
    return {"output_types": [s.dtype for s in specs], "output_shapes": [s.shape for s in specs]}


def to_tensors(spec: Any, element: Any, batched: bool = False) -> list[Tensor]:
    """The tensors that carry an element. With `batched`, their rows carry its rows."""
    tensors = []
    for leaf, value in zip(nest.flatten(spec), leaves_like(spec, element), strict=True):
        if isinstance(leaf, TensorSpec):
            tensors.append(value)
        elif can_batch(leaf):
            rows = batching_of(leaf)
            tensors += (
                rows._to_batched_tensor_list(value) if batched else rows._to_tensor_list(value)
            )
        else:
            tensors += nest.flatten(leaf._to_components(value), expand_composites=True)
    return tensors


def from_tensors(spec: Any, tensors: Sequence[Tensor]) -> Any:
    """The inverse of `to_tensors`."""
    remaining, values = iter(tensors), []
    for leaf in nest.flatten(spec):
        parts = [next(remaining) for _ in _leaf_specs(leaf)]
        if isinstance(leaf, TensorSpec):
            values.append(parts[0])
        elif can_batch(leaf):
            values.append(batching_of(leaf)._from_compatible_tensor_list(parts))
        else:
            components = nest.pack_sequence_as(leaf._component_specs, parts, True)
            values.append(leaf._from_components(components))
    return nest.pack_sequence_as(spec, values)


def _resized(spec: Any, method: str, *args: Any) -> Any:
    for leaf in nest.flatten(spec):
        if not hasattr(leaf, method):
            raise TypeError(f"Values of type {leaf} cannot be batched or unbatched.")
    return nest.map_structure(lambda leaf: getattr(leaf, method)(*args), spec)


def batched(spec: Any, size: int | None) -> Any:
    """The type of a batch of elements."""
    return _resized(spec, "_batch", size)


def unbatched(spec: Any) -> Any:
    """The type of one row of an element."""
    return _resized(spec, "_unbatch")


def common_spec(first: Any, second: Any, what: str) -> Any:
    """The narrowest type that includes both. Raises TypeError if there is none."""
    try:
        return nest.map_structure(lambda a, b: a.most_specific_compatible_type(b), first, second)
    except (TypeError, ValueError):
        raise TypeError(f"{what} have incompatible types: {first} and {second}.") from None


def as_arguments(element: Any) -> tuple[Any, ...]:
    """A plain tuple is spread over a function's arguments."""
    return element if type(element) is tuple else (element,)


class Traced:
    """A user's function of an element, as a core function of flat tensors."""

    def __init__(
        self, function: Any, spec: Any, finish: Callable[[Any], Any] | None = None,
        batched: bool = False,
    ) -> None:  # fmt: skip
        """`finish` checks or converts the result."""
        from headrace._engine.transforms import autograph
        from headrace._engine.transforms.concrete_function import trace

        if not callable(function):
            raise TypeError(f"Expected a function, got {function!r}.")

        def flat(*tensors: Tensor) -> list[Tensor]:
            result = autograph.converted(function)(*as_arguments(from_tensors(spec, tensors)))
            result = result if finish is None else finish(result)
            result = normalize(tuple(result) if isinstance(result, list) else result)
            self.spec = spec_of(result)
            return to_tensors(self.spec, result, batched)

        name = "Dataset_" + getattr(function, "__name__", "function")
        concrete = trace(name, flat, (tuple(flat_specs(spec)), {}))
        self.function, self.captured = concrete.function, concrete.captured_inputs
        self.variables = concrete.variables


def trace_with_state(
    function: Any, state_spec: Any, spec: Any, pick: Any = lambda result: result
) -> tuple[Traced, Any]:
    """Trace a function of a state and an element, with the state's shapes as loose as it needs.

    `pick` finds the next state in a result. Also returns the type of the state.
    """
    while True:
        traced = Traced(function, (state_spec, spec))
        looser = common_spec(state_spec, pick(traced.spec), "The initial state and the next state")
        if looser == state_spec:
            return traced, state_spec
        state_spec = looser
