"""The op table's recorded results also test the lowering to ONNX."""

import numpy as np
import onnx
import onnxruntime
import pytest

import headrace as tf
from benchmarks import workloads
from headrace import offload
from headrace._engine.backends.onnx import models
from headrace._engine.backends.onnx.builder import RULES
from tests.offload.graphs import assert_close, graph_of, run
from tests.op_table import checks, results
from tests.op_table.case import OpCase, families, normal

CASES = [
    (family, case)
    for family, module in families().items()
    for case in module.CASES
    if isinstance(case, OpCase)
    and case.op in RULES
    and not isinstance(results.load(family)[case.id], str)
]


def run_onnx(model, feed):
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)


def lowered_result(case):
    """The first output on ONNX Runtime, with the float inputs fed. None if it is refused."""
    call = checks.Call(case)
    fed = [i for i, x in enumerate(call.tensors) if x.dtype.is_floating or x.dtype.is_bool] or [0]
    feed = {f"x{i}": np.asarray(call.tensors[i]) for i in fed}
    # What happens to NaN and infinity is up to the provider.
    if any(x.dtype.kind == "f" and not np.isfinite(x).all() for x in feed.values()):
        return None
    with tf.Graph().as_default() as graph:
        inputs = [
            tf.compat.v1.placeholder(x.dtype, x.shape, f"x{i}") if i in fed else x
            for i, x in enumerate(call.tensors)
        ]
        output = call(*inputs)[0]
    if models.refusal(output.op, [0]):
        return None
    return run_onnx(offload.to_onnx(graph, inputs=feed, outputs=[output.name]), feed)[0]


@pytest.mark.parametrize("op_type", sorted({case.op for _, case in CASES}))
def test_op_matches_tensorflow(op_type):
    compared = 0
    for family, case in (row for row in CASES if row[1].op == op_type):
        if (got := lowered_result(case)) is not None:
            assert_close(got, results.decode(results.load(family)[case.id][0]))
            compared += 1
    if not compared:
        pytest.skip("no recorded case has a dtype and values that are lowered")


def attention(x):
    q, k, v = tf.unstack(
        tf.reshape(workloads.layer_norm(tf, x) @ normal(8, 24), [2, 5, 3, 2, 4]), axis=2
    )
    scores = tf.nn.softmax(tf.einsum("bqhd,bkhd->bhqk", q, k) / 2.0)
    return tf.nn.gelu(x + tf.reshape(tf.einsum("bhqk,bkhd->bqhd", scores, v), tf.shape(x)))[:, -1]


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (attention, (2, 5, 8)),
        (lambda x: workloads.resnet50(tf, x), (1, 224, 224, 3)),
        (lambda x: workloads.mobilenet_v2(tf, x), (1, 224, 224, 3)),
    ],
    ids=["attention", "resnet50", "mobilenet_v2"],
)
def test_models_convert_and_agree(build, shape):
    graph_def, x = graph_of(lambda x: tf.identity(build(x), "y"), shape), normal(*shape)
    (got,) = run_onnx(offload.to_onnx(graph_def, inputs={"x": x}, outputs=["y"]), {"x": x})
    expected = run(graph_def, "y:0", {"x:0": x})
    np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())
