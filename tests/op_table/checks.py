"""The checks that every row of the op table gets."""

import keyword

import numpy as np

import headrace as tf
from headrace._engine.core.lookup import find_op
from headrace._engine.core.signature import group
from headrace._engine.ops._rules import Batched
from tests.op_table import results

TOLERANCES = {"float16": 4e-3, "bfloat16": 2e-2, "float64": 1e-9, "complex128": 1e-9}
CALLS_UNTIL_PLANNED = 4


def assert_same(got, expected, tol=None):
    assert len(got) == len(expected)
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype.kind in "fcV":
            limit = tol or TOLERANCES.get(ours.dtype.name, 2e-5)
            wide = np.complex128 if ours.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(ours.astype(wide), theirs.astype(wide), limit, limit)
        else:
            np.testing.assert_array_equal(ours, theirs)


class Call:
    """An OpCase as flat input tensors, and a function of them."""

    def __init__(self, case):
        self.case, self.op = case, find_op(case.op)
        self.attrs = self.op.signature.normalize_attrs(case.attrs)
        self.tensors = self.op.convert_inputs(case.inputs, case.attrs)
        self.op.signature.convert_inputs(case.inputs, self.attrs)
        self.attrs = self.op.signature.complete_attrs(self.attrs)

    def __call__(self, *tensors, attrs=None):
        grouped = group(self.op.signature.inputs, tensors, self.attrs)
        if attrs is not None:
            return tf.nest.flatten(self.op(*grouped, **attrs))
        names = [a.name + "_" * keyword.iskeyword(a.name) for a in self.op.signature.inputs]
        return tf.nest.flatten(self.case.apply(tf, names, grouped))


def run_reference(call):
    with np.errstate(all="ignore"):
        return call.op.bind_kernel(call.attrs)(*[tensor._value for tensor in call.tensors])


def run_eagerly(call):
    return results.leaves(tf, call(*call.tensors))


def run_compiled(call):
    function = tf.function(lambda *tensors: call(*tensors), autograph=False)
    for _ in range(1 if call.op.effect else CALLS_UNTIL_PLANNED):
        outputs = function(*call.tensors)
    return results.leaves(tf, outputs)


def check_shape_rule(call):
    """Whatever is hidden from the rule, what it says must fit the real outputs."""
    actual = call(*call.tensors)
    whole = [tensor.shape.as_list() for tensor in call.tensors]
    variants = [{}, dict(enumerate(whole)), dict.fromkeys(range(len(whole)))]
    for index, sizes in enumerate(whole):
        variants += [{index: None}, {index: [None] * len(sizes)}]
        variants += [
            {index: [*sizes[:axis], None, *sizes[axis + 1 :]]} for axis in range(len(sizes))
        ]
    for hidden in variants:
        with tf.Graph().as_default():
            inputs = [
                tf.compat.v1.placeholder(tensor.dtype, hidden[index]) if index in hidden else tensor
                for index, tensor in enumerate(call.tensors)
            ]
            for inferred, real in zip(call(*inputs), actual, strict=True):
                assert inferred.shape.is_compatible_with(real.shape), hidden


def _widened(tensor):
    wide = np.complex128 if tensor.dtype.is_complex else np.float64
    return tf.constant(np.asarray(tensor).astype(wide))


def _random_like(rng, tensor):
    values = rng.standard_normal(tensor.shape.as_list())
    if tensor.dtype.is_complex:
        values = values + 1j * rng.standard_normal(tensor.shape.as_list())
    return tf.constant(np.asarray(values).astype(tensor.dtype.as_numpy_dtype))


def _is_inexact(tensor):
    return tensor.dtype.is_floating or tensor.dtype.is_complex


def _dot(left, right):
    return sum(np.vdot(np.asarray(a), np.asarray(b)).real for a, b in zip(left, right, strict=True))


def _check_derivative(function, points, order, rng, step, tol):
    weights = [_random_like(rng, output) for output in function(*points)]

    def backward(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(*inputs)
        return [tf.convert_to_tensor(g) for g in tape.gradient(outputs, inputs, weights, "zero")]

    gradients = backward(*points)
    assert [(g.dtype, g.shape) for g in gradients] == [(x.dtype, x.shape) for x in points]
    directions = [_random_like(rng, point) for point in points]
    ahead, behind = (
        _dot(weights, function(*[x + d * h for x, d in zip(points, directions, strict=True)]))
        for h in (step, -step)
    )
    np.testing.assert_allclose(_dot(gradients, directions), (ahead - behind) / (2 * step), tol, tol)
    if order > 1:
        _check_derivative(backward, points, order - 1, rng, step, tol)
    return backward


def check_gradients(call):
    """Compare with finite differences along a random direction, in 64 bits if the op allows."""
    tensors = [_widened(tensor) if _is_inexact(tensor) else tensor for tensor in call.tensors]
    try:
        outputs = call(*tensors)
    except (tf.errors.InvalidArgumentError, TypeError, ValueError):
        tensors, outputs = call.tensors, call(*call.tensors)
    free = [index for index, tensor in enumerate(tensors) if _is_inexact(tensor)]
    bits = [t.dtype.real_dtype.size * 8 for t in [*tensors, *outputs] if _is_inexact(t)]
    if not free or not any(map(_is_inexact, outputs)) or min(bits) < 32:
        return

    def function(*values):
        given = dict(zip(free, values, strict=True))
        return list(filter(_is_inexact, call(*[given.get(i, t) for i, t in enumerate(tensors)])))

    points = [tensors[index] for index in free]
    step, tol = (1e-6, 1e-4) if min(bits) == 64 else (2e-3, 3e-2)
    backward = _check_derivative(
        function, points, call.case.grad, np.random.default_rng(0), step, tol
    )
    # The rule must also work where the sizes are unknown until the graph runs.
    specs = [tf.TensorSpec([None] * point.shape.rank, point.dtype) for point in points]
    traced = tf.function(lambda *values: backward(*values), specs, autograph=False)
    assert_same(results.leaves(tf, traced(*points)), results.leaves(tf, backward(*points)), tol)


def check_batching(call):
    """Compare with a loop over two rows, with each input batched alone and then all of them."""
    rng = np.random.default_rng(0)

    def second_row(tensor):
        return tensor + _random_like(rng, tensor) * 0.01 if _is_inexact(tensor) else tensor

    rows = [(tensor, second_row(tensor)) for tensor in call.tensors]
    count = len(rows)
    for stacked in {*[(index,) for index in range(count)], tuple(range(count))}:
        looped = [call(*[r[k * (i in stacked)] for i, r in enumerate(rows)]) for k in range(2)]
        inputs = [
            Batched(
                tf.constant(np.stack([row._value for row in pair]), pair[0].dtype)
                if i in stacked
                else pair[0],
                i in stacked,
                tf.constant(2),
            )
            for i, pair in enumerate(rows)
        ]
        rule = call.op.batching_rule.bind(call.attrs)
        try:
            outputs = rule(*call.op.signature.group_inputs(inputs, call.attrs))
        except NotImplementedError:
            continue
        expected = [
            np.stack(pair) for pair in zip(*[results.leaves(tf, r) for r in looped], strict=True)
        ]
        assert_same(
            results.leaves(tf, call.op.signature.flatten_outputs(outputs)), expected, call.case.tol
        )
