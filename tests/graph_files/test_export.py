"""Messages, exported graphs, freezing and wrapped functions."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import headrace as tf
from headrace._engine.formats import protos
from headrace._engine.formats.graph_export import function_as_graph_def
from headrace._engine.formats.protos import build
from tests.graph_files.test_recorded import imported, load

v1 = tf.compat.v1


@pytest.mark.parametrize("source", sorted(build.FOLDER.glob("*.proto")), ids=lambda path: path.name)
def test_compiled_protos_are_current(source):
    compiled = build.FOLDER / "compiled" / f"{source.stem}.pb"
    assert compiled.read_bytes() == build.compile_proto(source), build.__doc__


def test_messages():
    assert all(map(protos.module_for, protos.MODULE_PATHS))
    assert protos.module_for("tensorflow.core.framework.graph_pb2").GraphDef is v1.GraphDef
    assert protos.module_for("tensorflow.core.framework.types_pb2").DT_HALF == 19
    assert protos.module_for("tensorflow.core.framework.unknown_pb2") is None
    value = v1.Summary.Value(tag="loss")
    assert pickle.loads(pickle.dumps(value)) == value
    from_the_future = b"\xf8\x7f\x01"
    assert v1.GraphDef.FromString(from_the_future).SerializeToString() == from_the_future


@pytest.mark.parametrize(
    "dtype", [bool, "i1", "u2", "u4", "u8", "i8", "f2", "f4", "f8", "c8", "c16", ml_dtypes.bfloat16]
)
def test_tensor_protos(dtype):
    for array in (np.array(-3).astype(dtype), np.arange(6).reshape(2, 3).astype(dtype).T):
        result = tf.make_ndarray(tf.make_tensor_proto(array))
        np.testing.assert_array_equal(result, array, strict=True)
    short = tf.make_tensor_proto(np.array([0, 1], dtype), shape=[4])
    assert tf.make_ndarray(short).tolist() == [0, 1, 1, 1]


def test_string_and_broken_tensor_protos():
    assert tf.make_ndarray(tf.make_tensor_proto(["é", b"\0"])).tolist() == ["é".encode(), b"\0"]
    shape = {"dim": [{"size": 2}]}
    packed = protos.TensorProto(dtype=7, tensor_shape=shape, tensor_content=b"\x01\x02abc")
    assert tf.make_ndarray(packed).tolist() == [b"a", b"bc"]
    with pytest.raises(ValueError, match="needs 8 bytes"):
        tf.make_ndarray(protos.TensorProto(dtype=1, tensor_shape=shape, tensor_content=b"abc"))
    with pytest.raises(ValueError, match="Too many"):
        tf.make_tensor_proto([1, 2, 3], shape=[2])
    with pytest.raises(TypeError, match="shape"):
        tf.make_tensor_proto([1, 2], shape=[1, 2], verify_shape=True)


def test_program_order_becomes_control_edges():
    v = tf.Variable(1.0)

    @tf.function
    def step(x):
        before = v + 0
        v.assign(x)
        return tf.cond(x > 0, lambda: before + v, lambda: x), tf.cond(x > 0, lambda: x, lambda: -x)

    function = step.get_concrete_function(tf.TensorSpec([])).function_def
    nodes = {node.op: node for node in function.node_def}
    assert f"^{nodes['ReadVariableOp'].name}" in nodes["AssignVariableOp"].input
    assert f"^{nodes['AssignVariableOp'].name}" in nodes["If"].input
    assert "StatelessIf" in nodes
    assert list(function.control_ret) == [nodes["AssignVariableOp"].name]
    assert function.signature.input_arg[1].handle_data[0].dtype == protos.DT_FLOAT


def test_a_function_as_a_graph():
    weights = tf.constant([1.0, 2.0])
    concrete = tf.function(lambda x: tf.map_fn(tf.square, x * weights)).get_concrete_function(
        weights
    )
    session = v1.Session(graph=imported(concrete.graph.as_graph_def(add_shapes=True)))
    assert session.run("Identity:0", {"x:0": [1, 1]}).tolist() == [1, 4]
    graph_def, inputs, outputs = function_as_graph_def(concrete.function)
    session = v1.Session(graph=imported(graph_def))
    assert session.run(outputs[0], dict(zip(inputs, [[1, 1], [2, 3]], strict=True))).tolist() == [
        4,
        9,
    ]


def test_node_def_and_op_def():
    with tf.Graph().as_default(), tf.device("/cpu:0"):
        x = v1.placeholder(tf.float32, [None, 2], "x")
        with tf.control_dependencies([x]):
            op = tf.matmul(x, x, transpose_a=True).op
    assert (op.node_def.input, op.node_def.attr["transpose_a"].b) == (["x", "x", "^x"], True)
    assert [arg.type_attr for arg in op.op_def.input_arg] == ["T", "T"]
    assert tf.TensorShape(x.shape.as_proto()) == x.shape


def frozen_ops(graph_def):
    inner = [node for function in graph_def.library.function for node in function.node_def]
    return {node.op for node in [*graph_def.node, *inner]}


def test_freezing_reaches_into_branches_and_loops():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, table = v1.placeholder(tf.float32, [2], "x"), tf.Variable([[1.0, 2.0], [3.0, 4.0]])
        count = tf.Variable(0, name="count")

        def step(i, y):
            row = tf.cond(i > 0, lambda: tf.gather(table, i), lambda: table[1])
            return i + 1, y * row

        y = tf.identity(
            tf.while_loop(lambda i, _: i < 2, step, (0, x))[1] + tf.gather(table, 0), "y"
        )
        update = count.assign_add(1, read_value=False)
        session.run(v1.global_variables_initializer())
        freeze = v1.graph_util.convert_variables_to_constants
        frozen = freeze(session, graph.as_graph_def(), ["y"])
        with pytest.raises(ValueError, match="variable_names_blacklist"):
            freeze(session, graph.as_graph_def(), [update.name])
        partly = freeze(session, graph.as_graph_def(), ["y", update.name], None, ["count"])
    assert not {"VarHandleOp", "ReadVariableOp", "ResourceGather"} & frozen_ops(frozen)
    assert "VarHandleOp" in frozen_ops(partly)
    assert v1.Session(graph=imported(frozen)).run(y.name, {"x:0": [1, 1]}).tolist() == [10, 18]


def test_freezing_reference_variables_and_calling_eagerly():
    graph_def, runs = load("training")
    session = v1.Session(graph=imported(graph_def))
    session.run(runs[0][0])
    frozen = v1.graph_util.convert_variables_to_constants(session, graph_def, ["loss"])
    lean = v1.graph_util.remove_training_nodes(frozen)
    assert "VariableV2" not in frozen_ops(frozen) and len(lean.node) < len(frozen.node)
    _, feed, (expected,) = runs[1]
    x = tf.constant(feed["x:0"])
    loss = v1.wrap_function(lambda: tf.import_graph_def(lean, name=""), []).prune("x:0", "loss:0")
    traced = tf.function(lambda x: tf.import_graph_def(frozen, {"x:0": x}, ["loss:0"])[0])
    gradients = []
    for function in (loss, traced):
        np.testing.assert_allclose(function(x), expected, 1e-5)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        gradients.append(tape.gradient(y, x)[-1, 0])
    nudged = loss(tf.tensor_scatter_nd_add(x, [[3, 0]], [1e-3]))
    np.testing.assert_allclose(gradients, [(nudged - expected) / 1e-3] * 2, 0.05)


def test_wrap_function_runs_only_what_is_needed():
    def model(x):
        v = tf.Variable(5.0, name="v")
        v.assign_add(x, name="unused")
        with tf.control_dependencies([v.assign_sub(1.0)]):
            return {"y": tf.identity(v * x, "y")}

    wrapped = v1.wrap_function(model, [tf.TensorSpec([], name="x")])
    assert [float(wrapped(tf.constant(2.0))["y"]) for _ in range(2)] == [8, 6]
    assert wrapped.prune("x:0", ["unused"])(tf.constant(10.0)) == [None]
    assert float(wrapped.variables[0]) == 13
    with pytest.raises(ValueError, match="not fed"):
        wrapped.prune([], "y:0")


def test_training_an_imported_meta_graph_with_reference_variables():
    graph_def, runs = load("training")
    meta_graph = v1.MetaGraphDef(graph_def=graph_def)
    variable = protos.VariableDef(
        variable_name="weights:0", initializer_name="weights/Assign", snapshot_name="weights/read:0"
    )
    for key in ("variables", "trainable_variables"):
        meta_graph.collection_def[key].bytes_list.value.append(variable.SerializeToString())
    with tf.Graph().as_default() as graph, v1.Session() as session:
        assert v1.train.import_meta_graph(meta_graph) is not None
        step = v1.train.GradientDescentOptimizer(0.01).minimize(graph.get_tensor_by_name("loss:0"))
        session.run(runs[0][0])
        session.run(step, runs[1][1])
        assert session.run("loss:0", runs[1][1]) < runs[1][2][0]
        (written,) = v1.train.export_meta_graph().collection_def["variables"].bytes_list.value
    assert protos.VariableDef.FromString(written).variable_name == "weights:0"


def test_a_scope_as_a_meta_graph():
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [], "x")
        with v1.variable_scope("part"):
            tf.multiply(x, v1.get_variable("w", initializer=3.0), name="y")
        part = v1.train.export_meta_graph(export_scope="part")
    with tf.Graph().as_default(), v1.Session() as session:
        inputs = {"$unbound_inputs_x": tf.constant(2.0)}
        v1.train.import_meta_graph(part, import_scope="copy", input_map=inputs)
        session.run(v1.global_variables_initializer())
        assert (session.run("copy/y:0"), v1.global_variables()[0].name) == (6, "copy/w:0")
