"""The private modules that libraries import."""

import collections
import pickle
import subprocess
import sys

import numpy as np
import pytest

import headrace as tf
from headrace import _alias
from headrace._alias.table import PRIVATE_PATHS


def private(path):
    return _alias._private_module(f"tensorflow.python.{path}", PRIVATE_PATHS[f"python.{path}"])


def test_every_row_names_something():
    for row in PRIVATE_PATHS.values():
        for entry in row:
            assert _alias._load(entry.rpartition("=")[2]) is not None


def test_nest_functions():
    nest, point = private("util.nest"), collections.namedtuple("Point", "x y")
    tree = {"b": [1, 2], "a": point(3, [4])}
    assert nest.list_to_tuple(tree) == {"a": (3, (4,)), "b": (1, 2)}
    paths = nest.map_structure_with_paths(lambda path, x: f"{path}={x}", tree)
    assert tf.nest.flatten(paths) == ["a/x=3", "a/y/0=4", "b/0=1", "b/1=2"]
    shallow = nest.get_traverse_shallow_structure(lambda x: not isinstance(x, list), tree)
    assert shallow == {"a": (True, False), "b": False}
    assert nest.flatten_with_tuple_paths_up_to(shallow, tree)[1] == (("a", "y"), [4])
    with pytest.raises(TypeError):
        nest.assert_shallow_structure(tree, shallow)


def test_wrappers_keep_arguments():
    inspect, deprecation = private("util.tf_inspect"), private("util.deprecation")
    wrapped = deprecation.deprecated_args(None, "Drop it.", "old")(lambda x, old=None: x)
    assert inspect.getcallargs(wrapped, 1) == {"x": 1, "old": None}
    with pytest.warns(DeprecationWarning, match="Drop it"):
        assert wrapped(1, 2) == 1
    assert inspect.getfullargspec(tf.rank) == inspect.getfullargspec(lambda input, name=None: 0)


def test_bounded_specs():
    bounded = private("framework.tensor_spec").BoundedTensorSpec
    spec = bounded([2], tf.int32, 0, [3, 4])
    assert pickle.loads(pickle.dumps(spec)) == spec != bounded([2], tf.int32, 0, 3)
    assert tf.function(lambda x: x + 1, [spec])([1, 2]).numpy().tolist() == [2, 3]
    with pytest.raises(ValueError, match="not compatible"):
        bounded([2], tf.int32, 0, [1, 2, 3])


def test_wrapped_containers_report_their_weights():
    owner, items = tf.Module(), [tf.Variable(1.0, trainable=False)]
    wrapper = tf.__internal__.tracking.sticky_attribute_assignment(owner, "items", items)
    wrapper.append({"a": tf.Variable(2.0)})
    assert (wrapper.weights, len(wrapper.trainable_weights), len(items)) == ([2, 1], 1, 2)
    assert owner._trackable_children()["items"] is wrapper


def test_linear_operators_are_composite():
    solve = tf.function(lambda operator: operator.solvevec([2.0, 4.0]))
    for size in (1.0, 2.0):
        operator = tf.linalg.LinearOperatorScaledIdentity(2, tf.constant(size))
        np.testing.assert_allclose(solve(operator), [2 / size, 4 / size])
    assert solve.experimental_get_tracing_count() == 1
    diagonal = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        result = solve(tf.linalg.LinearOperatorDiag(diagonal))
    np.testing.assert_allclose(tape.gradient(result, diagonal), [-2, -1])


DISPATCH = """
import headrace as tf

class Symbol:
    dtype = tf.float32
    __neg__, __getitem__ = tf.Tensor.__neg__, tf.Tensor.__getitem__

    def __array__(self, *args, **kwargs):
        raise TypeError("It has no value.")

class Namer(tf.__internal__.dispatch.GlobalOpDispatcher):
    def handle(self, op, args, kwargs):
        is_ours = any(isinstance(arg, Symbol) for arg in args)
        return op._tf_api_names[0] if is_ours else self.NOT_SUPPORTED

Namer().register()
assert tf.reduce_sum(Symbol()) == "math.reduce_sum" and tf.reduce_sum([1, 2]) == 3
assert (tf.ones(2) * Symbol(), -Symbol()) == ("__operators__.mul", "__operators__.neg")
assert Symbol()[1:] == "__operators__.getitem" and tf.add is tf.math.add
"""


def test_a_dispatcher_gets_the_calls_with_its_values():
    result = subprocess.run([sys.executable, "-c", DISPATCH], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_tensor_lists():
    ops = private("ops.list_ops")
    rows = ops.tensor_list_from_tensor(tf.eye(2), [None])
    np.testing.assert_array_equal(ops.tensor_list_stack(rows, tf.float32), np.eye(2))
    assert ops.tensor_list_length(ops.empty_tensor_list(None, tf.float32)) == 0


def test_the_classes_of_missing_features_have_no_instances():
    class Column(tf.__internal__.feature_column.DenseColumn):
        pass

    for cls in (
        Column,
        tf.__internal__.distribute.ShardedVariable,
        tf.experimental.dtensor.DVariable,
    ):
        with pytest.raises(NotImplementedError, match=f"{cls.__name__} is not available: headrace"):
            cls()
    with pytest.raises(AttributeError, match="Timeline"):
        private("client.timeline").Timeline()


def test_a_failed_call_does_not_use_up_an_iterable():
    dispatch = private("util.dispatch")
    total = dispatch.add_dispatch_support(iterable_parameters=["items"])(lambda items: sum(items))
    dispatch.dispatch_for_types(total, str)("".join)
    assert (total(iter([1, 2])), total(iter("ab"))) == (3, "ab")
