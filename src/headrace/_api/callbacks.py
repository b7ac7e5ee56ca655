"""Python functions as ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import TypeSpec
from headrace._engine.core.convert import (
    convert_to_tensor,
    convert_to_tensor_or_composite,
    to_array,
)
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import OpDef
from headrace._engine.core.state import state
from headrace._engine.core.tensor import EagerTensor, Tensor, TensorSpec
from headrace._engine.ops.callbacks import CALLBACK
from headrace._engine.transforms.backprop import is_differentiable
from headrace._engine.transforms.custom_gradient import with_gradient
from headrace._engine.transforms.tape import GradientTape


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [] if value is None else [value]


def _results(result: Any, count: int) -> list[Any]:
    """What a function returned, as one value per declared output."""
    results = [result] if count == 1 and len(_listed(result)) != 1 else _listed(result)
    if count and len(results) != count:
        raise ValueError(f"the function returned {len(results)} values, but Tout has {count}.")
    return results[:count]


def _apply(
    op: OpDef, callback: Any, inputs: Sequence[Any], types: Sequence[Any], name: str | None
) -> Any:
    attrs = {"token": getattr(callback, "__name__", "function"), "Tout": types, CALLBACK: callback}
    return op(list(inputs), name=name, **attrs)


def _shaped_like(declared: Any, outputs: list[Any]) -> Any:
    if outputs:
        return outputs if isinstance(declared, (list, tuple)) else outputs[0]
    # With no output, a graph needs the node so that it can be run.
    return [] if state.graph is None else state.graph.nodes[-1]


def numpy_function(
    func: Any = None,
    inp: Any = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """Call a function of NumPy arrays as an op. With only `Tout`, act as a decorator."""
    if inp is None:
        return _decorator(
            functools.partial(numpy_function, stateful=stateful, name=name), func, Tout
        )
    types = [dtypes.as_dtype(each) for each in _listed(Tout)]

    def callback(arrays: list[np.ndarray]) -> list[np.ndarray]:
        results = _results(func(*[x.copy() if x.ndim else x[()] for x in arrays]), len(types))
        outputs = []
        for index, (result, wanted) in enumerate(zip(results, types, strict=True)):
            array, dtype = to_array(result, None if hasattr(result, "dtype") else wanted)
            if dtype is not wanted:
                raise ValueError(f"value {index} is {dtype.name}, but Tout says {wanted.name}.")
            outputs.append(array)
        return outputs

    op = raw.PyFunc if stateful else raw.PyFuncStateless
    return _shaped_like(Tout, _apply(op, callback, inp, types, name))


def _decorator(call: Callable[..., Any], func: Any, types: Any) -> Any:
    if types is None:
        raise TypeError("Missing required argument: 'Tout', the dtypes of the results.")
    if func is None:
        return lambda function: _decorator(call, function, types)
    return functools.wraps(func)(lambda *args: call(func, args, types))


def py_function(
    func: Any = None, inp: Any = None, Tout: Any = None, name: str | None = None
) -> Any:
    """Call a function of eager tensors as an op. With only `Tout`, act as a decorator.

    It is differentiable. In a graph, its gradient calls the function a second time.
    """
    if inp is None:
        return _decorator(functools.partial(py_function, name=name), func, Tout)
    arguments = [convert_to_tensor_or_composite(value) for value in inp]
    specs = [
        each if isinstance(each, TypeSpec) else TensorSpec(None, each) for each in _listed(Tout)
    ]
    inputs, flat_specs = nest.flatten(arguments, True), nest.flatten(specs, True)

    def forward(*tensors: Tensor) -> list[Tensor]:
        results = _results(func(*nest.pack_sequence_as(arguments, tensors, True)), len(specs))
        results = [
            convert_to_tensor_or_composite(
                result, spec.dtype if isinstance(spec, TensorSpec) else None
            )
            for result, spec in zip(results, specs, strict=True)
        ]
        return nest.flatten(results, True)

    def backward(*upstream: Any) -> list[Any]:
        free = [x for x in inputs if is_differentiable(x)]
        seeds = [g for g in upstream if g is not None]

        def gradients(*tensors: Tensor) -> list[Tensor]:
            points = tensors[: len(inputs)]
            with GradientTape() as tape:
                tape.watch(points)
                results = [*filter(is_differentiable, forward(*points))]
            sources = [*filter(is_differentiable, points)]
            return tape.gradient(results, sources, list(tensors[len(inputs) :]), "zero")

        found = iter(_eager_call(gradients, inputs + seeds, free, None))
        return [next(found) if is_differentiable(x) else None for x in inputs]

    if state.graph is None:  # A tape sees the function's own ops.
        outputs = forward(*inputs)
    else:
        outputs = _eager_call(forward, inputs, flat_specs, name)
        if any(map(is_differentiable, outputs)) and any(map(is_differentiable, inputs)):
            outputs = with_gradient(outputs, inputs, backward)
    return _shaped_like(Tout, nest.pack_sequence_as(specs, outputs, True))


def _eager_call(
    function: Any, inputs: list[Tensor], likes: list[Any], name: str | None
) -> list[Tensor]:
    types = [tensor.dtype for tensor in inputs]

    def callback(arrays: list[np.ndarray]) -> list[np.ndarray]:
        return [value_of(convert_to_tensor(x)) for x in function(*map(EagerTensor, arrays, types))]

    outputs = _apply(raw.EagerPyFunc, callback, inputs, [like.dtype for like in likes], name)
    for output, like in zip(outputs, likes, strict=True):
        output.set_shape(like.shape)
    return outputs
