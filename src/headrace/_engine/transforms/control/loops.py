"""`tf.while_loop`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.composite import TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.indexed_slices import IndexedSlices, IndexedSlicesSpec
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import TensorShape, as_shape
from headrace._engine.core.state import state
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.transforms import autograph
from headrace._engine.transforms.control.bodies import BodyGraph, Loop
from headrace._engine.transforms.control.tensor_array import TensorArraySpec
from headrace._engine.transforms.control.values import (
    as_predicate,
    as_value,
    assembled,
    common_spec,
    component_specs,
    components,
    spec_of,
)


def _invariant_spec(value: Any, invariant: Any, what: str) -> Any:
    """The type that a loop variable keeps in every step."""
    spec = spec_of(value)
    if invariant is None or isinstance(spec, TensorArraySpec):
        return spec
    if isinstance(invariant, TypeSpec):
        general = invariant
    elif isinstance(value, Tensor):
        general = TensorSpec(invariant, value.dtype)
    elif isinstance(value, IndexedSlices):
        shape = as_shape(invariant)
        _, values, indices, dense, _ = spec._serialize()
        rows = TensorShape([None]) + shape[1:]
        general = IndexedSlicesSpec(rows, values, indices, dense, shape[:1])
    elif hasattr(value, "_shape_invariant_to_type_spec"):
        general = value._shape_invariant_to_type_spec(as_shape(invariant))
    else:
        raise TypeError(f"The shape invariant of {what}, a {spec}, must be a TypeSpec.")
    if not general.is_compatible_with(spec):
        raise ValueError(f"{what} enters the loop as {spec}, against its invariant {general}.")
    return general


class LoopValue:
    """A tensor or composite tensor that a loop carries from step to step."""

    def __init__(self, loop: Loop, initial: Any, invariant: Any, what: str) -> None:
        self._loop, self._what = loop, what
        initial = as_value(initial)
        self._spec = _invariant_spec(initial, invariant, what)
        self._shapes = [spec.shape for spec in component_specs(self._spec)]
        tensors = components(self._spec, initial)
        self._variables = [*map(loop.carry, tensors, self._shapes)]

    def value(self, lookup: Callable[[Tensor], Tensor] = lambda variable: variable) -> Any:
        """The value in the body, or where `lookup` takes the body's tensors."""
        return assembled(self._spec, [*map(lookup, self._variables)])

    def advance(self, value: Any) -> Any:
        """Set and return the value after a step. The body's graph must be the current one."""
        spec, what = self._spec, self._what
        value = convert_to_tensor(value) if isinstance(spec, TensorSpec) else as_value(value)
        common = common_spec(spec, spec_of(value))
        if common is None:
            raise TypeError(
                f"{what} enters the loop as {spec}, but is {spec_of(value)} after one iteration. "
                "Its dtype must stay the same."
            )
        if isinstance(spec, TensorArraySpec):
            self._spec = common
        rows = zip(self._variables, self._shapes, components(spec, value), strict=True)
        tensors = []
        for variable, shape, tensor in rows:
            if not tensor.shape.is_compatible_with(shape):
                raise ValueError(
                    f"{what} enters the loop with shape {shape}, but has shape {tensor.shape} "
                    "after one iteration. To let it vary, give it a less specific shape in "
                    "`shape_invariants`, of tf.while_loop or tf.autograph.experimental."
                    "set_loop_options."
                )
            if not tensor.shape.is_subtype_of(shape):
                tensor = raw.EnsureShape(tensor, shape=shape)
            self._loop.advance(variable, tensor)
            tensors.append(tensor)
        return assembled(self._spec, tensors)


def as_limit(maximum_iterations: Any) -> Tensor | None:
    """The most steps that a loop may take, as a tensor."""
    if maximum_iterations is None:
        return None
    limit = convert_to_tensor(maximum_iterations, name="maximum_iterations")
    if limit.shape.rank not in (0, None):
        raise ValueError(f"maximum_iterations must be a scalar, got shape {limit.shape}.")
    return limit


def _like_variables(variables: Sequence[Any], result: Any) -> Any:
    """A body's result, checked against the loop variables."""
    if not isinstance(result, (list, tuple)):
        result = [result]
    try:
        nest.assert_same_structure(list(variables), list(result), check_types=False)
    except (TypeError, ValueError) as error:
        if len(variables) == 1 and len(result) != 1:  # One variable, itself a structure.
            return _like_variables(variables, [result])
        raise type(error)(f"The body must return a structure like loop_vars. {error}") from None
    return result


def _run(cond: Any, body: Any, variables: Any, limit: Any) -> Any:
    steps, limit = 0, None if limit is None else int(limit)
    while (limit is None or steps < limit) and cond(*variables):
        variables, steps = _like_variables(variables, body(*variables)), steps + 1
    return nest.map_structure(lambda leaf: leaf if leaf is None else as_value(leaf), variables)


def _trace(cond: Any, body: Any, variables: Any, invariants: Any, limit: Any, parallel: int) -> Any:
    cond, body = autograph.converted_if_active(cond), autograph.converted_if_active(body)
    leaves = nest.flatten(variables)
    if invariants is None:
        invariants = [None] * len(leaves)
    else:
        invariants = invariants if isinstance(invariants, (list, tuple)) else [invariants]
        invariants = nest.flatten_up_to(list(variables), list(invariants), check_types=False)
    loop = Loop(BodyGraph("while_body"), limit)
    values = [
        None if leaf is None else LoopValue(loop, leaf, invariant, f"Loop variable {index}")
        for index, (leaf, invariant) in enumerate(zip(leaves, invariants, strict=True))
    ]

    def nested(*lookup: Any) -> Any:
        return nest.pack_sequence_as(variables, [each and each.value(*lookup) for each in values])

    with loop.body.as_default():
        results = nest.flatten(_like_variables(variables, body(*nested())))
        for index, (value, result) in enumerate(zip(values, results, strict=True)):
            if (value is None) != (result is None):
                raise ValueError(f"Loop variable {index} is None only before or after the body.")
            if value is not None:
                value.advance(as_value(result))
    final = loop.finish(lambda now: as_predicate(cond(*nested(now)), "cond"), parallel)
    positions = {id(variable): index for index, variable in enumerate(loop.body.arguments)}
    return nested(lambda v: raw.Identity(final(v), name=f"Identity_{positions[id(v)]}"))


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` is true.

    In a graph each variable keeps its dtype, and its shape or the one in `shape_invariants`.
    `parallel_iterations` and `swap_memory` are hints: the steps run one after the other.
    """
    if not callable(cond) or not callable(body):
        raise TypeError(f"cond and body must be callable, got {cond!r} and {body!r}.")
    if not isinstance(loop_vars, (list, tuple)):
        raise TypeError(f"loop_vars must be a list or a tuple, got {loop_vars!r}.")
    if parallel_iterations < 1:
        raise TypeError("parallel_iterations must be a positive integer.")
    with op_scope(name, "while"):
        limit = as_limit(maximum_iterations)
        if state.graph is None:
            results = _run(cond, body, loop_vars, limit)
        else:
            results = _trace(cond, body, loop_vars, shape_invariants, limit, parallel_iterations)
        return results if back_prop else without_gradient(results)


def without_gradient(structure: Any) -> Any:
    """The same values, through which no gradient flows."""
    return nest.map_structure(
        lambda leaf: leaf if leaf is None else raw.StopGradient(leaf),
        structure,
        expand_composites=True,
    )
