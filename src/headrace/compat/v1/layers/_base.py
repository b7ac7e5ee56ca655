"""`Layer`: an object that makes its variables in a variable scope on its first call."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable
from typing import Any

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.state import outermost_graph
from headrace._engine.tracking.autotrackable import AutoTrackable
from headrace.compat import v1
from headrace.compat.v1._variable_scopes import VariableScope, graph_state, variable_scope

__all__ = ["InputSpec", "Layer"]


class InputSpec:
    """What a layer requires of an input."""

    def __init__(
        self, dtype: Any = None, shape: Any = None, ndim: int | None = None,
        max_ndim: int | None = None, min_ndim: int | None = None, axes: Any = None,
    ) -> None:  # fmt: skip
        self.dtype, self.shape, self.axes = dtype, shape, axes or {}
        self.ndim = ndim if shape is None else len(shape)
        self.max_ndim, self.min_ndim = max_ndim, min_ndim

    def _fault(self, x: Any) -> str | None:
        rank = x.shape.rank
        if self.dtype is not None and x.dtype != self.dtype:
            return f"dtype {tf.as_dtype(self.dtype).name}"
        if rank is None:
            return "a known rank" if self.ndim or self.min_ndim or self.max_ndim else None
        if self.ndim not in (None, rank):
            return f"rank {self.ndim}"
        if rank < (self.min_ndim or 0):
            return f"a rank of at least {self.min_ndim}"
        if self.max_ndim is not None and rank > self.max_ndim:
            return f"a rank of at most {self.max_ndim}"
        if not x.shape.is_compatible_with(self.shape):
            return f"shape {self.shape}"
        for axis, size in self.axes.items():
            if not x.shape[axis:][:1].is_compatible_with([size]):
                return f"size {size} along axis {axis}"
        return None


def _snake_case(name: str) -> str:
    snake = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z0-9])", "_", name).lower()
    return f"private{snake}" if name.startswith("_") else snake


def named(value: Any, namespace: Any) -> Any:
    """An activation or initializer, which may be given by its name in `namespace`."""
    if not isinstance(value, str):
        return value
    if value == "linear":
        return None
    if not hasattr(namespace, value):
        raise ValueError(f"There is no activation or initializer named {value!r}.")
    return getattr(namespace, value)


def known_size(layer: Layer, shape: Any, axis: int) -> int:
    """The size that a layer's weights depend on."""
    shape = tf.TensorShape(shape)
    if shape.rank is None or shape[axis] is None:
        raise ValueError(
            f"The input of layer {layer.name} needs a known size along axis {axis}, "
            f"but its shape is {shape}."
        )
    return shape[axis]


class _Owned:
    """What a layer has made, out of the reach of attribute tracking."""

    def __init__(self) -> None:
        self.weights: list[Any] = []
        self.updates: list[Any] = []
        self.losses: list[Any] = []


class Layer(AutoTrackable):
    """Subclasses make variables in `build` and compute in `call`."""

    built = stateful = False
    trainable = True
    input_spec: Any = None
    _reuse: Any = None
    _scope: VariableScope | None = None

    def __init__(
        self,
        trainable: bool = True,
        name: Any = None,
        dtype: Any = None,
        *,
        activity_regularizer: Any = None,
        _scope: Any = None,
        _reuse: Any = None,
    ) -> None:
        self.trainable, self.activity_regularizer = trainable, activity_regularizer
        self._dtype = None if dtype is None else tf.as_dtype(dtype).name
        self._reuse = _reuse
        self._base_name = getattr(name, "name", name) or _snake_case(type(self).__name__)
        self._name = self._base_name
        if not name:
            counts = graph_state(("__layer_names",), dict)
            key = v1.get_variable_scope().name, self._name
            count = counts[key] = counts.get(key, -1) + 1
            self._name += f"_{count}" if count else ""
        if _scope:
            with variable_scope(_scope) as self._scope:
                pass

    @property
    def _owned(self) -> _Owned:
        # Old subclasses do not call the constructor.
        return vars(self).setdefault("_owned_items", _Owned())

    @property
    def name(self) -> str:
        """The layer's name, which may differ from that of its variable scope."""
        return self._name

    @property
    def dtype(self) -> str | None:
        """The name of the weights' dtype: by default that of the first input."""
        return self._dtype

    @property
    def scope_name(self) -> str:
        """The name of the variable scope, which the first call settles."""
        if self._scope is None:
            raise ValueError(f"Layer {self.name} has no scope until it is first called.")
        return self._scope.name

    def _settled_scope(self, scope: Any = None) -> VariableScope:
        if self._scope is None:
            if scope is None and self._reuse:
                scope = self._base_name
            with variable_scope(scope, default_name=self._base_name) as self._scope:
                pass
        return self._scope

    def _own(self, variable: Any) -> Any:
        if not any(variable is weight for weight in self._owned.weights):
            self._owned.weights.append(variable)
        return variable

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        use_resource: Any = None,
        synchronization: Any = None,
        aggregation: Any = None,
        partitioner: Any = None,
    ) -> Any:
        """Make a variable in the layer's scope, or take the existing one when reusing."""
        if trainable is None:
            trainable = synchronization is not tf.VariableSynchronization.ON_READ
        losses = v1.get_collection_ref(v1.GraphKeys.REGULARIZATION_LOSSES)
        count = len(losses)
        reuse = self.built or self._reuse
        with variable_scope(self._settled_scope(), reuse=reuse, auxiliary_name_scope=False):
            variable = v1.get_variable(
                name,
                shape,
                dtype or self.dtype or tf.float32,
                named(initializer, v1.initializers),
                regularizer,
                trainable and self.trainable,
                constraint=constraint,
                synchronization=synchronization,
                aggregation=aggregation,
            )
        self._owned.losses += losses[count:]
        if regularizer is not None and outermost_graph() is None:
            self._owned.losses.append(lambda: regularizer(variable))
        if isinstance(variable, tf.Variable):
            self._track_trackable(variable, name, overwrite=True)
        return self._own(variable)

    add_variable = add_weight

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Add to the layer's losses and, in a graph, to the regularization losses."""
        for loss in (loss for loss in nest.flatten(losses) if loss is not None):
            if outermost_graph() is not None:
                loss = loss() if callable(loss) else loss
                v1.add_to_collection(v1.GraphKeys.REGULARIZATION_LOSSES, loss)
            self._owned.losses.append(loss)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Add ops that should run with each training step to `GraphKeys.UPDATE_OPS`."""
        for update in nest.flatten(updates) if self.trainable or self.stateful else ():
            update = update() if callable(update) else update
            if outermost_graph() is not None:
                self._owned.updates.append(update)
                v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update)

    def _weights(self, trainable: bool) -> list[Any]:
        return [
            weight
            for weight in self._owned.weights
            if bool(self.trainable and getattr(weight, "trainable", True)) is trainable
        ]

    @property
    def trainable_weights(self) -> list[Any]:
        """The variables that training changes."""
        return self._weights(True)

    @property
    def non_trainable_weights(self) -> list[Any]:
        """The other variables."""
        return self._weights(False)

    @property
    def weights(self) -> list[Any]:
        """All variables, the trainable ones first."""
        return self.trainable_weights + self.non_trainable_weights

    variables, trainable_variables = weights, trainable_weights
    non_trainable_variables = non_trainable_weights

    @property
    def updates(self) -> list[Any]:
        """The update ops of all calls so far."""
        return list(self._owned.updates)

    @property
    def losses(self) -> list[Any]:
        """The regularization losses."""
        return [loss() if callable(loss) else loss for loss in self._owned.losses]

    def count_params(self) -> int:
        """The number of elements in all weights."""
        return sum(weight.shape.num_elements() for weight in self.weights)

    def build(self, input_shape: Any) -> None:
        """Make the variables. It runs once, at the first call."""
        self.built = True

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the output."""
        return inputs

    def compute_output_shape(self, input_shape: Any) -> Any:
        """The shape of the output for an input of this shape. The layer is built if it is not."""
        spec = tf.TensorSpec(input_shape, self.dtype or tf.float32)
        traced = tf.function(lambda x: self(x), autograph=False).get_concrete_function(spec)
        return nest.map_structure(lambda y: y.shape, traced.structured_outputs)

    def _check_inputs(self, inputs: Any) -> None:
        for spec, x in zip(nest.flatten(self.input_spec), nest.flatten(inputs), strict=False):
            fault = spec._fault(x) if isinstance(spec, InputSpec) else None
            if fault:
                raise ValueError(
                    f"The input of layer {self.name} must have {fault}, but it is "
                    f"{x.dtype.name} of shape {x.shape}."
                )

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        settled = self._settled_scope(kwargs.pop("scope", None))
        reuse = self.built or self._reuse
        with (
            variable_scope(settled, reuse=reuse, auxiliary_name_scope=False) as scope,
            v1.name_scope(scope.original_name_scope),
        ):
            inputs = nest.map_structure(_tensor_if_array, inputs)
            self._check_inputs(inputs)
            if not self.built:
                first: Any = next(iter(nest.flatten(inputs)), None)
                if self._dtype is None and tf.is_tensor(first):
                    self._dtype = first.dtype.name
                self.build(nest.map_structure(lambda x: getattr(x, "shape", None), inputs))
                self.built = True
            if "scope" in inspect.signature(self.call).parameters:
                kwargs["scope"] = scope
            outputs = self.call(inputs, *args, **kwargs)
            for output in nest.flatten(outputs) if self.activity_regularizer else ():
                with v1.name_scope("ActivityRegularizer"):
                    loss = self.activity_regularizer(output)
                    self.add_loss(loss / tf.cast(tf.shape(output)[0], loss.dtype))
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Call the layer."""
        return self(inputs, *args, **kwargs)


def _tensor_if_array(value: Any) -> Any:
    is_array = hasattr(value, "__array__") and not tf.is_tensor(value)
    return tf.convert_to_tensor(value) if is_array else value


def as_function(cls: type[Layer], name: str) -> Any:
    """A layer class as a function of `inputs`, the constructor's arguments and `reuse`."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    own = [p for p in inspect.signature(cls).parameters.values() if p.kind is kind]
    reuse = [inspect.Parameter("reuse", kind, default=None)]
    has_weights = any(p.name == "trainable" for p in own)
    signature = inspect.Signature([inspect.Parameter("inputs", kind), *own, *reuse * has_weights])

    def function(*args: Any, **kwargs: Any) -> Any:
        options = dict(signature.bind(*args, **kwargs).arguments)
        inputs = options.pop("inputs")
        if has_weights:
            options |= {"_reuse": options.pop("reuse", None), "_scope": options.get("name")}
        return cls(**options)(inputs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Make a `{cls.__name__}` layer and apply it to `inputs`."
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def per_axis(value: Any, rank: int, argument: str) -> tuple[int, ...]:
    """One integer for each spatial axis."""
    values = tuple(map(int, value)) if isinstance(value, Iterable) else (int(value),) * rank
    if len(values) != rank:
        raise ValueError(f"{argument} must be an integer or {rank} of them, got {value!r}.")
    return values


def one_of(value: str, argument: str, *choices: str) -> str:
    """The choice that a value names, in whatever case."""
    if str(value).lower() not in choices:
        raise ValueError(f"{argument} must be one of {list(choices)}, got {value!r}.")
    return value.lower()


def checked_format(data_format: str | None) -> str:
    """ "channels_last" or "channels_first"."""
    return one_of(data_format or "channels_last", "data_format", "channels_last", "channels_first")


def op_format(data_format: str, rank: int) -> str:
    """The name that ops have for a layout, such as NHWC."""
    spatial = "DHW"[-rank:]
    return f"NC{spatial}" if data_format == "channels_first" else f"N{spatial}C"
