import numpy as np
import pytest

import headrace as tf
from headrace import offload
from tests.offload.graphs import IMAGES, assert_close, graph_of, network, run


def transfer(graph, **options):
    return offload.transfer(
        graph, offload.HEXAGON_OPS, inputs={"x": IMAGES}, outputs=["y"], **options
    )


def test_both_shape_methods_give_the_same_tables_from_a_text_file(tmp_path):
    path = tf.io.write_graph(graph_of(network), tmp_path, "graph.pbtxt")
    inferred = transfer(path, strict=False)
    assert inferred == transfer(path, shapes="dry_run", strict=False) == transfer(path)
    assert [row.node_id for row in inferred.node_info[:2]] == [0, 1]
    assert len(inferred.node_info) == 15
    shapes = {row.name: list(row.shape) for row in inferred.const_node_info}
    assert shapes["const_shape_1x2x2x1"] == [1, 2, 2, 1]
    assert list(inferred.graph_output_node_info[0].shape) == [1, 1, 2, 5]


def test_the_tables_alone_give_a_sessions_result():
    graph_def = graph_of(network)
    info = type(transfer(graph_def)).FromString(transfer(graph_def).SerializeToString())
    assert_close(
        offload.run_tables(info, {"x": IMAGES})["y:0"][0, 0], run(graph_def, "y:0", {"x:0": IMAGES})
    )
    info.node_output_info[3].max_byte_size[0] -= 1
    with pytest.raises(tf.errors.OutOfRangeError, match="its buffer"):
        offload.run_tables(info, {"x": IMAGES})


def test_one_error_names_every_offending_node():
    def build(x):
        tf.constant("text", name="words")
        tf.reshape(x, [1, 2, 6, 6, 3], name="deep")
        tf.where(x > 0, name="found")
        tf.reduce_sum(x[0], 0, name="front")
        tf.reduce_sum(x, -1, keepdims=True, name="y")

    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        transfer(graph_of(build))
    expected = "words: it gives a string|deep: its shape .* above 4|found: Where is not|"
    expected += "found: .* not fully known|front: its meaning|y: .*keep_dims"
    assert all(caught.match(pattern) for pattern in expected.split("|"))


def test_strict_mode_catches_a_wrong_shape_rule():
    op = tf.define_op("TestHalved", "x: T -> y: T")
    op.shape(lambda x: x.shape)
    op.kernel(lambda x: x[:1])
    arguments = (
        graph_of(lambda x: op(x, name="y")),
        offload.OpTable(["INPUT", "Identity", "TestHalved"]),
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="disagree"):
        offload.transfer(*arguments, inputs={"x": IMAGES}, outputs=["y"])
    assert offload.transfer(*arguments, inputs={"x": IMAGES}, outputs=["y"], strict=False).node_info


def test_a_dry_run_sees_sizes_that_depend_on_data():
    graph_def = graph_of(lambda x: tf.where(x > 0, name="y"), [3])
    assert offload.dry_run(graph_def, inputs={"x:0": np.float32([1, 0, 2])})["y:0"].shape == [2, 1]
    assert offload.dry_run(graph_def, inputs={"x": tf.TensorSpec([3])})["y:0"].shape == [0, 1]


def test_an_input_needs_identity_in_the_table():
    graph_def = graph_of(lambda x: tf.nn.relu(x, name="y"))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"x: Identity .* each input becomes"):
        offload.transfer(
            graph_def, offload.OpTable(["INPUT", "Relu"]), inputs={"x": IMAGES}, outputs=["y"]
        )
