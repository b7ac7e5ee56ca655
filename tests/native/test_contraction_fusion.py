"""What is fused into products and convolutions, and that the results stay the same."""

import numpy as np
import pytest

import headrace as tf
from headrace._engine.compiler.contractions import fuse_contractions
from headrace._engine.compiler.pipeline import cleaned
from headrace._engine.core.function import FuncGraph
from headrace._engine.core.lookup import raw
from tests.native.test_matmul import normal

SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
VALID = {"strides": [1, 2, 2, 1], "padding": "VALID"}
IMAGE, FILTER, HEADS = (2, 6, 7, 3), (3, 3, 3, 3), (2, 5, 3, 4)
PADS = [[0, 0], [0, 1], [2, 1], [0, 0]]


def by_numpy(function, arrays):
    values = {id(x): array for x, array in zip(function.inputs, arrays, strict=True)}
    for node in function.nodes:
        results = node.definition.bind_kernel(node.attrs)(*[values[id(x)] for x in node.inputs])
        values.update(zip(map(id, node.outputs), results, strict=True))
    return [values[id(x)] for x in function.outputs]


def fused_ops(program, shapes, declared=None):
    """The ops that remain, after checking their results with both kinds of kernel."""
    rng, graph = np.random.default_rng(0), FuncGraph("program")
    arrays = [rng.standard_normal(shape).astype(np.float32) for shape in shapes]
    with graph.as_default():
        specs = [tf.TensorSpec(shape, tf.float32) for shape in declared or shapes]
        function = graph.finish(tf.nest.flatten(program(*map(graph.add_argument, specs))))
    expected, fused = by_numpy(function, arrays), fuse_contractions(cleaned(function))
    for results in (by_numpy(fused, arrays), function.run(arrays)):
        for result, wanted in zip(results, expected, strict=True):
            assert result.shape == wanted.shape
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4)
    return " ".join(node.type.replace("_Contraction", "+") for node in fused.nodes if node.inputs)


def batch_norm(x, variance=None, training=False):
    scale, offset, mean = normal(3, 3)
    variance = np.float32([1, 2, 3]) if variance is None else variance
    return raw.FusedBatchNormV3(x, scale, offset, mean, variance, is_training=training)


def heads(x):
    return raw.Transpose(x, [0, 2, 1, 3])


def select_slope(x, slope):
    return raw.Select(x > 0, x, slope * x)


def add_slope(x, slope):
    return raw.Relu(x) + slope * raw.Relu(-x)


def leak(x, slope):
    return raw.Maximum(slope * x, x)


def shared_product(x, w, bias):
    product = raw.MatMul(x, w)
    return product + bias, product


CASES = {
    "dense": (lambda x, w, b: raw.Relu(x @ w + b), [(5, 4), (4, 3), (3,)], "+MatMul"),
    "bias-add": (
        lambda x, w, b: raw.LeakyRelu(raw.BiasAdd(x @ w, b), alpha=0.3),
        [(2, 5, 4), (4, 3), (3,)],
        "+BatchMatMulV2",
    ),
    "scale-and-subtract": (
        lambda x, w, b: normal(1, 3) * (x @ w) - normal(3) + b,
        [(5, 4), (4, 3), (5, 3)],
        "+MatMul",
    ),
    "through-a-reshape": (
        lambda x, w, y: raw.Relu6(raw.Reshape(x @ w, [2, 3, 4]) + normal(4) + y),
        [(6, 5), (5, 4), (2, 3, 4)],
        "Reshape +MatMul Reshape",
    ),
    "einsum": (
        lambda x, w: raw.Einsum([x, w], equation="abc,cde->abde") + normal(2),
        [(2, 3, 4), (4, 5, 2)],
        "+Einsum",
    ),
    "residual-block": (
        lambda x, w: raw.Relu(x + batch_norm(raw.BiasAdd(raw.Conv2D(x, w, **SAME), normal(3)))[0]),
        [IMAGE, FILTER],
        "+Conv2D",
    ),
    "batch-norm-of-inputs": (
        lambda x, w, v: batch_norm(raw.DepthwiseConv2dNative(x, w, **SAME), raw.Exp(v))[:3],
        [IMAGE, (3, 3, 3, 1), (3,)],
        "Exp AddV2 Sqrt RealDiv Mul Sub +DepthwiseConv2dNative",
    ),
    "pad": (lambda x, w: raw.Conv2D(raw.Pad(x, PADS), w, **VALID), [IMAGE, FILTER], "Conv2D"),
    "transposed": (
        lambda a, b: raw.MatMul(raw.Transpose(a, [1, 0]), raw.Transpose(b, [1, 0])),
        [(4, 5), (3, 4)],
        "MatMul",
    ),
    "attention": (
        lambda q, k, v: heads(raw.BatchMatMulV2(heads(q), heads(k), adj_y=True) @ heads(v)),
        [HEADS] * 3,
        "Einsum Einsum",
    ),
    "shared-matrix-gradient": (
        lambda x, y: raw.Sum(raw.BatchMatMul(x, y, adj_x=True), [0, -3]),
        [HEADS, (2, 5, 3, 6)],
        "Einsum",
    ),
    "selected-slope": (
        lambda x, w, a: select_slope(raw.Conv2D(x, w, **SAME) + x, a),
        [IMAGE, FILTER, (3,)],
        "+Conv2D",
    ),
    "added-slope": (
        lambda x, w, a: add_slope(raw.Conv2D(x, w, **SAME), a),
        [IMAGE, FILTER, (1, 1, 3)],
        "Reshape Neg +Conv2D",
    ),
    "leaky-maximum": (lambda x, w: leak(x @ w, 0.25), [(5, 4), (4, 3)], "+MatMul"),
    # What must stay apart.
    "steep-maximum": (lambda x, w: leak(x @ w, 2.0), [(5, 4), (4, 3)], "MatMul Mul Maximum"),
    "slope-per-pixel": (
        lambda x, w, a: add_slope(raw.Conv2D(x, w, **SAME), a),
        [IMAGE, FILTER, IMAGE[1:]],
        "Conv2D Relu Neg Relu Mul AddV2",
    ),
    "two-readers": (shared_product, [(5, 4), (4, 3), (3,)], "MatMul AddV2"),
    "bias-per-row": (lambda x, w, b: x @ w + b, [(3, 4), (4, 3), (3, 1)], "MatMul AddV2"),
    "bias-adds-an-axis": (lambda x, w, b: x @ w + b, [(3, 4), (4, 3), (1, 1, 3)], "MatMul AddV2"),
    "subtracted-product": (lambda x, w, b: b - x @ w, [(3, 4), (4, 3), (3,)], "MatMul Sub"),
    "second-bias": (lambda x, w, b: x @ w + b + b, [(5, 4), (4, 3), (3,)], "+MatMul AddV2"),
    "after-activation": (
        lambda x, w, b: raw.Relu(x @ w) + b,
        [(5, 4), (4, 3), (3,)],
        "+MatMul AddV2",
    ),
    "reshaped-channels": (
        lambda x, w, b: raw.Reshape(x @ w, [4, 6]) + b,
        [(6, 5), (5, 4), (6,)],
        "MatMul Reshape AddV2",
    ),
    "training": (
        lambda x, w: batch_norm(raw.Conv2D(x, w, **SAME), training=True)[0],
        [IMAGE, FILTER],
        "Conv2D FusedBatchNormV3",
    ),
    "broadcast-batch": (
        lambda x, y: heads(x) @ y,
        [HEADS, (1, 3, 4, 2)],
        "Transpose BatchMatMulV2",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_fusion(name):
    program, shapes, expected = CASES[name]
    assert fused_ops(program, shapes) == expected


@pytest.mark.parametrize("rows", [(5, 5), (1, 5), (5, 1)])
def test_a_residual_of_unknown_size_may_broadcast(rows):
    shapes, declared = [(rows[0], 4), (4, 3), (rows[1], 3)], [(None, 4), (4, 3), (None, 3)]
    assert fused_ops(lambda x, w, y: x @ w + y, shapes, declared) == "+MatMul"
