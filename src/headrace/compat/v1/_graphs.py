"""Graphs, scopes, collections, placeholders and Sessions."""

from __future__ import annotations

import contextlib
from typing import Any

from headrace import __version__
from headrace._api import core as _v2
from headrace._engine.backends.session import InteractiveSession, Session, get_default_session
from headrace._engine.core import nest, scopes
from headrace._engine.core.graph import get_default_graph, reset_default_graph
from headrace._engine.core.lookup import find_op, raw
from headrace._engine.core.shape import Dimension, TensorShape
from headrace._engine.core.state import state
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.transforms import graph_gradients
from headrace.compat._helpers import dimension_at_index, dimension_value

__all__ = [
    "VERSION", "Dimension", "GraphKeys", "InteractiveSession", "NoGradient", "NotDifferentiable",
    "Session", "add_to_collection", "add_to_collections", "colocate_with", "constant",
    "convert_to_tensor", "convert_to_tensor_or_indexed_slices", "dimension_at_index",
    "dimension_value", "get_collection", "get_collection_ref", "get_default_graph",
    "get_default_session", "gradients", "name_scope", "op_scope", "placeholder",
    "placeholder_with_default", "reset_default_graph",
]  # fmt: skip

VERSION = __version__


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    METRIC_VARIABLES = "metric_variables"
    MODEL_VARIABLES = "model_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    TRAINABLE_RESOURCE_VARIABLES = "trainable_resource_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    CONCATENATED_VARIABLES = "concatenated_variables"
    SUMMARIES = "summaries"
    QUEUE_RUNNERS = "queue_runners"
    TABLE_INITIALIZERS = "table_initializer"
    ASSET_FILEPATHS = "asset_filepaths"
    REGULARIZATION_LOSSES = "regularization_losses"
    SAVERS = "savers"
    SAVEABLE_OBJECTS = "saveable_objects"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"
    UPDATE_OPS = "update_ops"
    LOSSES = "losses"
    RESOURCES = "resources"
    LOCAL_RESOURCES = "local_resources"
    INIT_OP = "init_op"
    LOCAL_INIT_OP = "local_init_op"
    READY_OP = "ready_op"
    READY_FOR_LOCAL_INIT_OP = "ready_for_local_init_op"
    SUMMARY_OP = "summary_op"
    GLOBAL_STEP = "global_step"
    EVAL_STEP = "eval_step"
    TRAIN_OP = "train_op"
    COND_CONTEXT = "cond_context"
    WHILE_CONTEXT = "while_context"


def add_to_collection(name: Any, value: Any) -> None:
    """Append to a collection of the default graph."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    """Append to several collections of the default graph."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """The items of a collection, or only those whose name starts with the pattern `scope`."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    """The list behind a collection, which the caller may change."""
    return get_default_graph().get_collection_ref(key)


class name_scope:
    """Prefix the names of new ops with `name`, or else `default_name`, in the graph of `values`."""

    def __init__(
        self, name: str | None, default_name: str | None = None, values: Any = None
    ) -> None:
        if name is None and default_name is None and values is not None:
            raise ValueError("At least one of name and default_name must be given.")
        self.name = (default_name if name is None else name) or ""
        self._values = values
        self._open: list[contextlib.ExitStack] = []

    def __enter__(self) -> str:
        with contextlib.ExitStack() as stack:
            graphs = (x.graph for x in nest.flatten(self._values) if isinstance(x, SymbolicTensor))
            graph = next(graphs, None)
            if graph is not None and not graph.building_function and not _v2.inside_function():
                stack.enter_context(graph.as_default())
            scope = stack.enter_context(scopes.name_scope(self.name))
            self._open.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: object) -> None:
        self._open.pop().close()


def optional_name_scope(
    name: str | None,
    default_name: str | None = None,
    values: Any = None,
    skip_on_eager: bool = True,
) -> Any:
    """A `name_scope` that by default does nothing in eager mode."""
    if skip_on_eager and state.graph is None:
        return contextlib.nullcontext()
    return name_scope(name, default_name, values)


def op_scope(values: Any, name: str | None, default_name: str | None = None) -> name_scope:
    """`name_scope`, with its arguments in an older order."""
    return name_scope(name, default_name, values)


def colocate_with(
    op: Any, ignore_existing: bool = False
) -> contextlib.AbstractContextManager[None]:
    """Ask for the device of a node, tensor or variable."""
    return scopes.device(getattr(op, "device", None) or (None if ignore_existing else ""))


def constant(
    value: Any,
    dtype: Any = None,
    shape: Any = None,
    name: str = "Const",
    verify_shape: bool = False,
) -> Tensor:
    """A tensor with a fixed value. A list too short for `shape` is filled with its last item."""
    if shape is not None and isinstance(value, (list, tuple)) and not verify_shape:
        flat = nest.flatten(value)
        value = flat + flat[-1:] * ((TensorShape(shape).num_elements() or 0) - len(flat))
    tensor = _v2.constant(value, dtype, None if verify_shape else shape, name)
    if verify_shape and shape is not None and tensor.shape != shape:
        raise TypeError(f"Expected a value of shape {TensorShape(shape)}, got {tensor.shape}.")
    return tensor


def convert_to_tensor(
    value: Any,
    dtype: Any = None,
    name: str | None = None,
    preferred_dtype: Any = None,
    dtype_hint: Any = None,
) -> Tensor:
    """Convert to a tensor."""
    return _v2.convert_to_tensor(value, dtype, dtype_hint or preferred_dtype, name)


def convert_to_tensor_or_indexed_slices(
    value: Any, dtype: Any = None, name: str | None = None
) -> Any:
    """Convert to a tensor, unless the value is an IndexedSlices."""
    if isinstance(value, _v2.IndexedSlices) and dtype in (None, value.dtype):
        return value
    return convert_to_tensor(value, dtype, name)


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value each `Session.run` must feed."""
    if state.graph is None:
        raise RuntimeError(
            "tf.placeholder() is not compatible with eager execution. Call "
            "tf.compat.v1.disable_eager_execution() first, or use tf.function."
        )
    return raw.Placeholder(dtype=dtype, shape=TensorShape(shape), name=name)


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A tensor that has the value of `input` unless it is fed."""
    return raw.PlaceholderWithDefault(input, shape=TensorShape(shape), name=name)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = "none",
) -> list[Any]:
    """`tf.gradients`. `colocate_gradients_with_ops` is a hint."""
    options = gate_gradients, aggregation_method, stop_gradients, unconnected_gradients
    return graph_gradients.gradients(ys, xs, grad_ys, name, *options)


def NoGradient(op_type: str) -> None:
    """Declare that no gradient flows through ops of a type."""
    op = find_op(op_type)
    if op is None:
        raise KeyError(f"There is no op named {op_type!r}.")
    op.no_gradient()


NotDifferentiable = NoGradient
