"""Helpers from TensorFlow's private `ops` packages that libraries build graphs with."""

from __future__ import annotations

import contextlib
import functools
import itertools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.graph import Graph, get_default_graph
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor

ENABLE_CONTROL_FLOW_V2 = True
NullContextmanager = contextlib.nullcontext
uid = itertools.count().__next__


def _get_graph_from_inputs(op_input_list: Any, graph: Graph | None = None) -> Graph:
    default = get_default_graph()
    found = (getattr(each, "graph", None) for each in op_input_list)
    return default if default.building_function else graph or next(filter(None, found), default)


def name_from_scope_name(name: str) -> str:
    """A scope's name without its final slash."""
    return name.removesuffix("/")


def GraphOrParentsInXlaContext(graph: Any) -> bool:
    """False: a function is traced alike for every back end, and placed afterwards."""
    return False


def get_enclosing_xla_context() -> None:
    """None, for the same reason."""


def with_dependencies(dependencies: Any, output_tensor: Any, name: str | None = None) -> Any:
    """`output_tensor`, once the dependencies have run."""
    with tf.control_dependencies(dependencies):
        return tf.identity(output_tensor, name or "control_dependency")


def prevent_gradient(input: Any, message: str = "", name: str | None = None) -> Tensor:
    """`input`, but differentiating it raises an error."""
    return raw.PreventGradient(input, message=message, name=name)


def shape_internal(
    input: Any, name: Any = None, optimize: bool = True, out_type: Any = None
) -> Any:
    """`tf.shape`."""
    return tf.shape(input, out_type or tf.int32, name)


def is_resource_variable(var: Any) -> bool:
    """Whether this is a variable, or another library's wrapper of one."""
    return hasattr(var, "_should_act_as_resource_variable")


def broadcast_weights(weights: Any, values: Any) -> Tensor:
    """Scalar weights, or weights of the same rank as `values`, in the shape of those."""
    values = tf.convert_to_tensor(values)
    weights = tf.convert_to_tensor(weights, values.dtype)
    if weights.shape.rank and values.shape.rank not in (None, weights.shape.rank):
        raise ValueError(
            f"weights can not be broadcast to values: their shapes are {weights.shape} and "
            f"{values.shape}."
        )
    return tf.broadcast_to(weights, tf.shape(values))


def _remove_squeezable_dimensions(predictions: Any, labels: Any, weights: Any) -> Any:
    from headrace.compat.v1.losses import without_trailing_one
    from headrace.compat.v1.metrics._streaming import aligned

    predictions = tf.convert_to_tensor(predictions)
    if labels is not None:
        labels, predictions = aligned(labels, predictions)
    if weights is not None:
        weights = without_trailing_one(weights, predictions.shape.rank)
        if weights.shape.rank and weights.shape.rank + 1 == predictions.shape.rank:
            weights = weights[..., None]
    return predictions, labels, weights


def remove_squeezable_dimensions(labels: Any, predictions: Any) -> Any:
    """Labels and predictions with one shape, dropping a last axis of size 1 from either."""
    return _remove_squeezable_dimensions(predictions, labels, None)[1::-1]


def metric_variable(shape: Any, dtype: Any, validate_shape: bool = True, name: Any = None) -> Any:
    """A local variable of zeros, for the total of a metric."""
    keys = [tf.compat.v1.GraphKeys.LOCAL_VARIABLES, tf.compat.v1.GraphKeys.METRIC_VARIABLES]
    zeros = functools.partial(tf.zeros, shape, dtype)
    return tf.compat.v1.Variable(zeros, False, keys, validate_shape, name=name)


def pfor(
    loop_fn: Callable[[Tensor], Any],
    iters: Any,
    fallback_to_while_loop: bool = True,
    parallel_iterations: int | None = None,
    warn: bool = False,
) -> Any:
    """The results of `loop_fn(i)` for each `i` below `iters`, stacked."""
    return tf.vectorized_map(loop_fn, tf.range(iters), fallback_to_while_loop)


def assert_splits_match(nested_splits_lists: Sequence[Sequence[Any]]) -> list[Any]:
    """Assertions that ragged tensors have the same rows."""
    first, *others = nested_splits_lists
    message = "Inputs must have identical ragged splits"
    if any(len(other) != len(first) for other in others):
        raise ValueError(message)
    pairs = [pair for other in others for pair in zip(first, other, strict=True)]
    return [tf.debugging.assert_equal(a, b, message) for a, b in pairs]


def add_operators(operators: Sequence[Any], operator_name: Any = None) -> list[Any]:
    """The sum of linear operators, as a list of one."""
    total = sum(operator.to_dense() for operator in operators)
    hints = {
        hint: all(getattr(operator, hint) for operator in operators) or None
        for hint in ("is_self_adjoint", "is_positive_definite")
    }
    return [tf.linalg.LinearOperatorFullMatrix(total, name=operator_name, **hints)]


def flatten_elements(structure: Any) -> list[Any]:
    """The leaves of a dataset's element, in which a list is a leaf."""
    if isinstance(structure, list) or not nest.is_nested(structure):
        return [structure]
    return [leaf for _, item in nest.children(structure) for leaf in flatten_elements(item)]


def parameterized_truncated_normal(
    shape: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    dtype: Any = tf.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """Normal values within limits. A parameter is a scalar, or has one value for each row."""
    key = tf.random.uniform([2], maxval=tf.int32.max, dtype=tf.int32, seed=seed)
    shape = tf.convert_to_tensor(shape, dtype_hint=tf.int32)
    by_row = tf.concat([[-1], tf.ones_like(shape[1:])], 0)
    given = (tf.convert_to_tensor(x, dtype) for x in (means, stddevs, minvals, maxvals))
    parameters = [x if x.shape.rank == 0 else tf.reshape(x, by_row) for x in given]
    mean, spread, low, high = parameters
    draw = tf.random.stateless_parameterized_truncated_normal
    return draw(shape, key, mean, spread, low, high, name)


def gen_new_seed(seed: Any, salt: str) -> int | None:
    """Another seed, which depends on this one and on `salt`."""
    return None if seed is None else zlib.crc32(f"{seed}{salt}".encode()) & 0x7FFFFFFF


def encode_structure(nested_structure: Any) -> Any:
    """A nest of specs and plain values as a StructuredValue."""
    from headrace._engine.formats import protos
    from headrace._engine.formats.saved_model.structures import write_structure

    return write_structure(protos.StructuredValue(), nested_structure)


class BoolGauge:
    """Flags by label, with which libraries count their own use. Nothing reports them."""

    def __init__(self, name: str, description: str, *labels: str) -> None:
        self._cells: dict[Any, _Cell] = {}

    def get_cell(self, *labels: str) -> _Cell:
        return self._cells.setdefault(labels, _Cell())


class _Cell:
    _value = False

    def set(self, value: bool) -> None:
        self._value = value

    def value(self) -> bool:
        return self._value
