"""The layers, which have their own defaults and variable names on top of `tf.layers`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import headrace as tf
from headrace.compat import v1
from headrace.compat.v1.contrib.framework._arg_scopes import add_arg_scope
from headrace.compat.v1.contrib.layers._weights import xavier_initializer
from headrace.compat.v1.layers._base import one_of
from headrace.compat.v1.layers._core import ONES, ZEROS

__all__ = [
    "avg_pool2d", "batch_norm", "conv2d", "conv2d_transpose", "convolution2d",
    "convolution2d_transpose", "dropout", "embed_sequence", "flatten", "fully_connected",
    "layer_norm", "linear", "max_pool2d", "one_hot_encoding", "relu", "repeat", "softmax", "stack",
]  # fmt: skip

_XAVIER = xavier_initializer()
_RENAMED = {"kernel": "weights", "bias": "biases"}


def _model_scope(scope: Any, default_name: str, reuse: Any, collections: Any = None) -> Any:
    """A variable scope whose variables get their old names and join the model variables."""

    def getter(get: Any, name: str, **options: Any) -> Any:
        prefix, slash, role = name.rpartition("/")
        role = _RENAMED.get(role, role)
        variable = get(prefix + slash + role, **options)
        own = collections.get(role) if isinstance(collections, dict) else collections
        for key in (v1.GraphKeys.MODEL_VARIABLES, *(own or ())):
            if not any(item is variable for item in v1.get_collection_ref(key)):
                v1.add_to_collection(key, variable)
        return variable

    return v1.variable_scope(scope, default_name, reuse=reuse, custom_getter=getter)


def _output(outputs: Any, collections: Any, activation: Any = None) -> Any:
    outputs = outputs if activation is None else activation(outputs)
    if collections:
        v1.add_to_collections(collections, outputs)
    return outputs


def _layout(data_format: str | None) -> str:
    first = one_of(data_format or "NHWC", "data_format", "nhwc", "nchw") == "nchw"
    return "channels_first" if first else "channels_last"


def _weighted(make: Callable[..., Any], default_name: str, given: dict[str, Any]) -> Any:
    """Apply a layer, a normalizer in place of its bias, and an activation."""
    normalizer, reuse = given["normalizer_fn"], given["reuse"]
    with _model_scope(given["scope"], default_name, reuse, given["variables_collections"]) as scope:
        layer = make(
            use_bias=normalizer is None and given["biases_initializer"] is not None,
            kernel_initializer=given["weights_initializer"],
            kernel_regularizer=given["weights_regularizer"],
            bias_initializer=given["biases_initializer"],
            bias_regularizer=given["biases_regularizer"],
            trainable=given["trainable"],
            name=scope.name,
            _scope=scope,
            _reuse=reuse,
        )
        outputs = layer(tf.convert_to_tensor(given["inputs"]))
        if normalizer is not None:
            outputs = normalizer(outputs, **given["normalizer_params"] or {})
        return _output(outputs, given["outputs_collections"], given["activation_fn"])


@add_arg_scope
def fully_connected(
    inputs: Any, num_outputs: int, activation_fn: Any = tf.nn.relu, normalizer_fn: Any = None,
    normalizer_params: Any = None, weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None, biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None, reuse: Any = None, variables_collections: Any = None,
    outputs_collections: Any = None, trainable: bool = True, scope: Any = None,
) -> Any:  # fmt: skip
    """A dense layer, by default with a ReLU."""
    return _weighted(functools.partial(v1.layers.Dense, num_outputs), "fully_connected", locals())


@add_arg_scope
def conv2d(
    inputs: Any, num_outputs: int, kernel_size: Any, stride: Any = 1, padding: str = "SAME",
    data_format: str | None = None, rate: Any = 1, activation_fn: Any = tf.nn.relu,
    normalizer_fn: Any = None, normalizer_params: Any = None, weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None, biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None, reuse: Any = None, variables_collections: Any = None,
    outputs_collections: Any = None, trainable: bool = True, scope: Any = None,
) -> Any:  # fmt: skip
    """A convolution over images, by default with a ReLU."""
    window = num_outputs, kernel_size, stride, padding, _layout(data_format), rate
    return _weighted(functools.partial(v1.layers.Conv2D, *window), "Conv", locals())


@add_arg_scope
def conv2d_transpose(
    inputs: Any, num_outputs: int, kernel_size: Any, stride: Any = 1, padding: str = "SAME",
    data_format: str = "NHWC", activation_fn: Any = tf.nn.relu,
    normalizer_fn: Any = None, normalizer_params: Any = None, weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None, biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None, reuse: Any = None, variables_collections: Any = None,
    outputs_collections: Any = None, trainable: bool = True, scope: Any = None,
) -> Any:  # fmt: skip
    """A transposed convolution over images, by default with a ReLU."""
    window = num_outputs, kernel_size, stride, padding, _layout(data_format)
    make = functools.partial(v1.layers.Conv2DTranspose, *window)
    return _weighted(make, "Conv2d_transpose", locals())


convolution2d, convolution2d_transpose = conv2d, conv2d_transpose
relu = functools.partial(fully_connected, activation_fn=tf.nn.relu)
linear = functools.partial(fully_connected, activation_fn=None)


class _BatchNormalization(v1.layers.BatchNormalization):
    def add_update(self, updates: Any, inputs: Any = None) -> None:
        self._owned.updates.append(updates)


@add_arg_scope
def batch_norm(
    inputs: Any, decay: Any = 0.999, center: bool = True, scale: bool = False,
    epsilon: float = 0.001, activation_fn: Any = None, param_initializers: Any = None,
    param_regularizers: Any = None, updates_collections: Any = v1.GraphKeys.UPDATE_OPS,
    is_training: Any = True, reuse: Any = None, variables_collections: Any = None,
    outputs_collections: Any = None, trainable: bool = True, *, fused: bool | None = None,
    data_format: str = "NHWC", scope: Any = None,
) -> Any:  # fmt: skip
    """Batch normalization. With `updates_collections=None`, the output moves the averages."""
    options = {f"{key}_initializer": x for key, x in (param_initializers or {}).items()}
    options |= {f"{key}_regularizer": x for key, x in (param_regularizers or {}).items()}
    axis = 1 if _layout(data_format) == "channels_first" else -1
    with _model_scope(scope, "BatchNorm", reuse, variables_collections) as entered:
        inputs = tf.convert_to_tensor(inputs)
        options |= {"fused": fused, "trainable": trainable, "_scope": entered, "_reuse": reuse}
        layer = _BatchNormalization(axis, decay, epsilon, center, scale, name=entered, **options)
        as_image = inputs.shape.rank == 2 and fused is not False
        if as_image or updates_collections != v1.GraphKeys.UPDATE_OPS:
            layer._creation_order = ("beta", "gamma")
        if as_image:
            # Here matrices too average the unbiased variance, as images do.
            shape = [-1, 1, 1, inputs.shape[1]] if axis == -1 else [-1, inputs.shape[1], 1, 1]
            outputs = layer(tf.reshape(inputs, shape), training=is_training)
            outputs = tf.reshape(outputs, [-1, inputs.shape[1]])
            outputs.set_shape(inputs.shape)
        else:
            outputs = layer(inputs, training=is_training)
        if updates_collections is None:
            with tf.control_dependencies(layer.updates):
                outputs = tf.identity(outputs)
        else:
            for update in layer.updates:
                v1.add_to_collections(updates_collections, update)
        return _output(outputs, outputs_collections, activation_fn)


@add_arg_scope
def layer_norm(
    inputs: Any, center: bool = True, scale: bool = True, activation_fn: Any = None,
    reuse: Any = None, variables_collections: Any = None, outputs_collections: Any = None,
    trainable: bool = True, begin_norm_axis: int = 1, begin_params_axis: int = -1,
    scope: Any = None,
) -> Any:  # fmt: skip
    """Normalize each example over the axes from `begin_norm_axis` on, then scale and shift it."""
    with _model_scope(scope, "LayerNorm", reuse, variables_collections):
        x = tf.convert_to_tensor(inputs)
        shape, rank = x.shape[begin_params_axis:], len(x.shape)
        beta, gamma = (
            v1.get_variable(name, shape, x.dtype, initializer, trainable=trainable) if on else None
            for name, initializer, on in (("beta", ZEROS, center), ("gamma", ONES, scale))
        )
        moments = tf.nn.moments(x, list(range(begin_norm_axis % rank, rank)), keepdims=True)
        epsilon = 1e-3 if x.dtype == tf.float16 else 1e-12
        outputs = tf.nn.batch_normalization(x, *moments, beta, gamma, epsilon)
        return _output(outputs, outputs_collections, activation_fn)


@add_arg_scope
def dropout(
    inputs: Any, keep_prob: Any = 0.5, noise_shape: Any = None, is_training: Any = True,
    outputs_collections: Any = None, scope: Any = None, seed: Any = None,
) -> Any:  # fmt: skip
    """Dropout, which is on by default."""
    with v1.variable_scope(scope, "Dropout") as entered:
        layer = v1.layers.Dropout(1 - keep_prob, noise_shape, seed, entered, _scope=entered)
        return _output(layer(inputs, training=is_training), outputs_collections)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: Any = None) -> Any:
    """Join all axes but the first."""
    with v1.name_scope(scope, "Flatten"):
        return _output(v1.layers.flatten(tf.convert_to_tensor(inputs)), outputs_collections)


def _pooling(cls: Any, default_name: str) -> Any:
    def pool(
        inputs: Any, kernel_size: Any, stride: Any = 2, padding: str = "VALID",
        data_format: str = "NHWC", outputs_collections: Any = None, scope: Any = None,
    ) -> Any:  # fmt: skip
        with v1.name_scope(scope, default_name):
            layer = cls(kernel_size, stride, padding, _layout(data_format))
            return _output(layer.call(tf.convert_to_tensor(inputs)), outputs_collections)

    pool.__doc__ = cls.__doc__
    return add_arg_scope(pool)


max_pool2d = _pooling(v1.layers.MaxPooling2D, "MaxPool2D")
avg_pool2d = _pooling(v1.layers.AveragePooling2D, "AvgPool2D")


@add_arg_scope
def softmax(logits: Any, scope: Any = None) -> Any:
    """The softmax over the last axis."""
    with v1.variable_scope(scope, "softmax"):
        logits = tf.convert_to_tensor(logits)
        rows = tf.nn.softmax(tf.reshape(logits, [-1, logits.shape[-1]]))
        outputs = tf.reshape(rows, tf.shape(logits))
        outputs.set_shape(logits.shape)
        return outputs


@add_arg_scope
def one_hot_encoding(
    labels: Any, num_classes: int, on_value: Any = 1.0, off_value: Any = 0.0,
    outputs_collections: Any = None, scope: Any = None,
) -> Any:  # fmt: skip
    """Turn class numbers into one-hot rows."""
    with v1.name_scope(scope, "OneHotEncoding"):
        return _output(tf.one_hot(labels, num_classes, on_value, off_value), outputs_collections)


def embed_sequence(
    ids: Any, vocab_size: int | None = None, embed_dim: int | None = None, unique: bool = False,
    initializer: Any = None, regularizer: Any = None, trainable: bool = True, scope: Any = None,
    reuse: Any = None,
) -> Any:  # fmt: skip
    """Look `ids` up in a table of embeddings. `unique` is a hint."""
    with _model_scope(scope, "EmbedSequence", reuse):
        shape = [vocab_size, embed_dim]
        table = v1.get_variable("embeddings", shape, None, initializer, regularizer, trainable)
        return tf.nn.embedding_lookup(table, ids)


def _chain(inputs: Any, layer: Any, rows: Any, default_name: str, options: dict[str, Any]) -> Any:
    scope = options.pop("scope", None)
    with v1.variable_scope(scope, default_name):
        stem = scope or getattr(getattr(layer, "func", layer), "__name__", default_name.lower())
        stem = "convolution2d" if stem == "conv2d" and not scope else stem
        for count, row in enumerate(rows, 1):
            inputs = layer(inputs, *row, **options, scope=f"{stem}_{count}")
    return inputs


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """Apply a layer several times with the same arguments, each time with new variables."""
    return _chain(inputs, layer, [args] * repetitions, "Repeat", kwargs)


def stack(inputs: Any, layer: Any, stack_args: Any, **kwargs: Any) -> Any:
    """Apply a layer once for each item of `stack_args`, which holds its arguments."""
    rows = [row if isinstance(row, (list, tuple)) else [row] for row in stack_args]
    return _chain(inputs, layer, rows, "Stack", kwargs)
