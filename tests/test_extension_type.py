"""Composite tensors declared as classes."""

import pickle
from collections.abc import Mapping

import numpy as np
import pytest

import headrace as tf


class Masked(tf.experimental.BatchableExtensionType):
    __name__ = "tests.Masked"
    values: tf.Tensor
    mask: tf.Tensor
    label: str = "a"

    @property
    def shape(self):
        return self.values.shape

    def __validate__(self):
        self.values.shape.assert_is_compatible_with(self.mask.shape)

    class Spec:
        @property
        def shape(self):
            return self.values.shape


class Tree(tf.experimental.ExtensionType):
    rows: tf.RaggedTensor | None
    children: tuple["Tree", ...]
    extras: Mapping[str, tf.Tensor]

    def __init__(self, rows=None, *children):
        self.rows, self.children, self.extras = rows, children, {"count": len(children)}


MASKED = Masked([1.0, 2.0, 3.0], [True, False, True])


def test_fields_are_converted_checked_and_fixed():
    assert MASKED.values.dtype == tf.float32
    assert list(tf.experimental.extension_type.as_dict(MASKED)) == ["values", "mask", "label"]
    with pytest.raises(TypeError, match="label: expected 'str', got 'int'"):
        Masked([1], [True], 3)
    with pytest.raises(ValueError, match="incompatible"):
        Masked([1], [True, False])
    with pytest.raises(AttributeError, match="Cannot mutate"):
        MASKED.label = "b"


def test_equality_and_pickling():
    assert pickle.loads(pickle.dumps(MASKED)) == MASKED
    assert Masked(MASKED.values + 1, MASKED.mask) != MASKED
    assert Masked(MASKED.values, MASKED.mask, "b") != MASKED


def test_specs_serve_as_signatures():
    spec = Masked.Spec(tf.TensorSpec([None]), tf.TensorSpec([None], tf.bool))
    assert isinstance(spec, tf.experimental.ExtensionTypeSpec)
    assert spec.shape.as_list() == [None]

    @tf.function(input_signature=[spec])
    def doubled(x):
        step = lambda i, m: (i + 1, Masked(m.values * 2, m.mask))  # noqa: E731
        return tf.while_loop(lambda i, m: i < 2, step, (0, x))[1]

    assert doubled(MASKED) == Masked([4.0, 8.0, 12.0], MASKED.mask)


def test_nested_values_pass_through_functions():
    tree = Tree(None, Tree(tf.ragged.constant([[1], [2, 3]])))
    result = tf.function(lambda x: x)(tree)
    assert result == tree
    assert result.children[0].rows.to_list() == [[1], [2, 3]]
    assert result.extras["count"] == 1


def test_batching():
    batches = list(tf.data.Dataset.from_tensor_slices(MASKED).batch(2))
    assert batches == [Masked([1.0, 2.0], [True, False]), Masked([3.0], [True])]
    mapped = tf.map_fn(lambda x: Masked(-x.values, x.mask), MASKED)
    np.testing.assert_array_equal(mapped.values, [-1, -2, -3])


@pytest.mark.parametrize("value", [MASKED, tf.ragged.constant([[1.0], []]), tf.sparse.eye(2)])
def test_keras_writes_composites_as_json(value):
    assert tf.keras  # This makes Keras load on headrace.
    from keras.src.legacy.saving import json_utils

    loaded = json_utils.decode(json_utils.Encoder().encode(value))
    assert tf.type_spec_from_value(loaded) == tf.type_spec_from_value(value)
