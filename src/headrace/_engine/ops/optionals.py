"""Values that hold some tensors or nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dtypes import DType
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import define_op
from headrace._engine.core.resources import box
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._list_value import zeros_like_array
from headrace._engine.ops._rules import Gradients, scalar_shape, zeros_like


class OptionalValue:
    """The arrays of an optional and their dtypes. `components` is None if it is empty."""

    def __init__(self, components: Sequence[np.ndarray] | None, types: Sequence[DType]) -> None:
        self.components = components
        self.types = tuple(types)

    def zeros_like(self) -> OptionalValue:
        """An optional that holds zeros, if this one holds anything."""
        if self.components is None:
            return self
        return OptionalValue([*map(zeros_like_array, self.components, self.types)], self.types)

    def __add__(self, other: Any) -> OptionalValue:
        other = other.item() if isinstance(other, np.ndarray) else other
        if self.components is None or other.components is None:
            return other if self.components is None else self
        triples = zip(self.components, other.components, self.types, strict=True)
        sums = [box(a + b) if t is dtypes.variant else np.asarray(a + b) for a, b, t in triples]
        return OptionalValue(sums, self.types)


def _optional_in(handle: np.ndarray) -> OptionalValue:
    value = handle.item()
    if not isinstance(value, OptionalValue):
        raise ValueError(f"the input is not an optional, but a {type(value).__name__}.")
    return value


none = define_op("OptionalNone", "-> optional: variant").no_gradient()
none.shape(scalar_shape)
none.kernel(lambda: box(OptionalValue(None, ())))

has_value = define_op("OptionalHasValue", "optional: variant -> has_value: bool").no_gradient()
has_value.shape(scalar_shape)
has_value.kernel(lambda handle: _optional_in(handle).components is not None)

from_value = define_op("OptionalFromValue", "components: *Toutput_types -> optional: variant")
from_value.shape(scalar_shape)
from_value.kernel(lambda parts, *, Toutput_types: box(OptionalValue(parts, Toutput_types)))


@from_value.gradient
def _from_value_gradient(call: OpCall, upstream: Tensor) -> Gradients:
    shapes = [tensor.shape for tensor in call.inputs]
    return get_value(upstream, output_types=call.attrs["Toutput_types"], output_shapes=shapes)


get_value = define_op(
    "OptionalGetValue",
    "optional: variant -> components: *output_types",
    output_shapes=Attr("list(shape)"),
)
get_value.shape(lambda handle, *, output_shapes: output_shapes)


@get_value.kernel
def _get_value_kernel(handle: np.ndarray, *, output_types: Any, output_shapes: Any) -> Any:
    value = _optional_in(handle)
    if value.components is None:
        raise ValueError("The given optional does not have a value.")
    if value.types != output_types:
        raise ValueError(f"the optional holds {value.types}, not {output_types}.")
    for component, shape in zip(value.components, output_shapes, strict=True):
        shape.assert_is_compatible_with(component.shape)
    return value.components


@get_value.gradient
def _get_value_gradient(call: OpCall, *upstream: Any) -> Gradients:
    pairs = zip(call.outputs, upstream, strict=True)
    return (from_value([zeros_like(output) if g is None else g for output, g in pairs]),)
