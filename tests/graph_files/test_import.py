"""Importing GraphDefs: names, input maps, old files and bad ones."""

import numpy as np
import pytest
from google.protobuf import text_format

import headrace as tf
from headrace._engine.core.function import Function
from headrace._engine.formats.message_files import read_graph_def, write_graph
from headrace._engine.transforms.legacy import modernized
from tests.graph_files.test_recorded import imported, load

v1 = tf.compat.v1
FLOAT = {"type": 1}


def node(name, op, *inputs, **attrs):
    return v1.NodeDef(name=name, op=op, input=inputs, attr=attrs)


def placeholder(name="x", **attrs):
    return node(name, "Placeholder", dtype=FLOAT, **attrs)


def negated(name, *inputs):
    return node(name, "Neg", *inputs, T=FLOAT)


def run(nodes, fetches, feeds=None, **fields):
    return v1.Session(graph=imported(v1.GraphDef(node=nodes, **fields))).run(fetches, feeds)


def test_names_scopes_and_input_maps():
    graph_def = v1.GraphDef(node=[negated("Y", "y"), negated("y", "x"), placeholder()])
    with tf.Graph().as_default() as graph, v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        y, op = tf.import_graph_def(graph_def, {"x": 2.0}, ["y:0", "Y"])
        (again,) = tf.import_graph_def(graph_def, {"y:0": y}, ["Y:0"], name="")
        assert [y.name, op.name] == ["import/y:0", "import/Y"]
        assert {"x", "y", "Y"} < {each.name for each in graph.get_operations()}
        assert session.run([y, again]) == [-2, 2]


def test_two_imports_of_a_loop_stay_apart():
    graph_def, runs = load("branch_in_loop")
    (fetches, feed, (expected, _)), graph = runs[0], imported(graph_def)
    with graph.as_default():
        given = {name: graph.get_tensor_by_name(name) for name in feed}
        second = tf.import_graph_def(graph_def, given, fetches[:1], name="")
    for got in v1.Session(graph=graph).run([fetches[0], *second], feed):
        np.testing.assert_allclose(got, expected, 1e-5)


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        ([negated("a", "b"), negated("b", "a")], {}, "cycle"),
        ([negated("a", "gone")], {}, "Unknown input node 'gone'"),
        ([placeholder(), negated("a", "x:3")], {}, "no output 3"),
        ([placeholder(), placeholder()], {}, "not unique"),
        ([placeholder(), negated("a", "x", "x")], {}, "takes 1 inputs"),
        ([placeholder(), negated("a", "x")], {"input_map": {"x:0": 1}}, "passed int32"),
        ([placeholder()], {"input_map": {"y:0": 1.0}}, "not found"),
        ([placeholder()], {"return_elements": ["y"]}, "not found"),
    ],
)
def test_a_bad_graph_adds_nothing(nodes, options, message):
    with tf.Graph().as_default() as graph, pytest.raises(ValueError, match=message):
        tf.import_graph_def(v1.GraphDef(node=nodes), **options)
    assert [each for each in graph.get_operations() if each.name.startswith("import/")] == []


def test_nodes_that_cannot_run_matter_only_when_needed():
    nodes = [
        placeholder(shape={"shape": {"dim": [{"size": 2}]}}),
        node("odd", "Mystery", "x", size={"i": 3}),
        node("count", "Cast", "odd:1", SrcT={"type": 9}, DstT=FLOAT),
        node("product", "MatMul", "x", "x", T=FLOAT),
        node("both", "Add", "count", "product", T=FLOAT),
        negated("fine", "x"),
    ]
    assert run(nodes, "fine:0", {"x:0": [1, 2]}).tolist() == [-1, -2]
    assert run(nodes, "count:0", {"odd:1": 5}) == 5
    with pytest.raises(tf.errors.NotFoundError, match=r"(?s)Mystery.*MatMul.*define_op"):
        run(nodes, "both:0", {"x:0": [1, 2]})
    assert imported(v1.GraphDef(node=nodes)).as_graph_def().node[1] == nodes[1]


def test_a_registered_op_runs():
    op = tf.define_op("TestShift", "x: T -> y: T", by=1)
    op.kernel(lambda x, *, by: x + by)
    nodes = [placeholder(), node("y", "TestShift", "x", T=FLOAT, by={"i": 4}, newer={"b": True})]
    nodes[1].device = "/device:GPU:1"
    assert run(nodes, "y:0", {"x:0": 1}) == 5


def test_an_empty_shape_once_meant_any():
    nodes = [placeholder(shape={"shape": {}})]
    assert run(nodes, "x:0", {"x:0": [1]}, versions={"producer": 21}) == [1]
    with pytest.raises(ValueError, match="Cannot feed"):
        run(nodes, "x:0", {"x:0": [1]}, versions={"producer": 22})
    with pytest.raises(ValueError, match="version 99999"):
        run(nodes, "x:0", versions={"min_consumer": 99999})


def test_fused_ops_from_an_optimized_graph():
    chain = {"list": {"s": [b"BiasAdd", b"Relu"]}}
    window = {"strides": {"list": {"i": [1] * 4}}, "padding": {"s": b"SAME"}}
    inputs, common = ("x", "w", "b"), {"T": FLOAT, "num_args": {"i": 1}, "fused_ops": chain}
    nodes = [*map(placeholder, inputs), node("dense", "_FusedMatMul", *inputs, **common)]
    nodes.append(node("conv", "_FusedConv2D", *inputs, **common, **window))
    x, w = np.array([[1.0, -2.0]]), np.eye(2)
    assert run(nodes, "dense:0", {"x:0": x, "w:0": w, "b:0": [1, 1]}).tolist() == [[2, 0]]
    feeds = {"x:0": x[None, None], "w:0": w[None, None], "b:0": [1, 1]}
    assert run(nodes, "conv:0", feeds).tolist() == [[[[2, 0]]]]


def test_a_deep_graph_in_reverse_order():
    nodes = [negated(f"n{i + 1}", f"n{i}") for i in reversed(range(3000))]
    assert run([*nodes, placeholder("n0")], "n3000:0", {"n0:0": 2}) == 2


def test_a_current_graph_is_not_copied():
    graph = imported(v1.GraphDef(node=[placeholder(), negated("y", "x")]))
    function = Function("f", graph, graph.nodes[0].outputs, graph.nodes[1].outputs)
    assert modernized(function) is function


def chain_of_functions(count, calls):
    graph_def = v1.GraphDef(node=[placeholder(), node("y", "f0", "x")])
    for index in range(count):
        function = graph_def.library.function.add(ret={"y": "x"})
        function.signature.name = f"f{index}"
        function.signature.input_arg.add(name="x", type=1)
        function.signature.output_arg.add(name="y", type=1)
        for call in range(calls * (index < count - 1)):
            function.node_def.append(node(f"call{call}", f"f{index + 1}", function.ret["y"]))
            function.ret["y"] = f"call{call}:y:0"
    return graph_def


def test_limits():
    assert v1.Session(graph=imported(chain_of_functions(60, 1))).run("y:0", {"x:0": 3}) == 3
    huge = {"tensor": {"dtype": 1, "tensor_shape": {"dim": [{"size": 10**12}]}, "float_val": [1]}}
    constant = v1.GraphDef(node=[node("c", "Const", dtype=FLOAT, value=huge)])
    for graph_def in (constant, chain_of_functions(70, 1), chain_of_functions(40, 2)):
        with pytest.raises(tf.errors.ResourceExhaustedError, match="limit"):
            imported(graph_def)


def test_a_tensor_inside_a_loop_cannot_be_fetched():
    graph_def, runs = load("branch_in_loop")
    with pytest.raises(tf.errors.InvalidArgumentError, match="inside a loop"):
        v1.Session(graph=imported(graph_def)).run("while/Identity:0", runs[0][1])


def test_files_in_every_form(tmp_path):
    graph_def = v1.GraphDef(node=[placeholder(), negated("y", "x")])
    for as_text in (False, True):
        assert read_graph_def(write_graph(graph_def, tmp_path / "é [1]", "g", as_text)) == graph_def
    text = text_format.MessageToString(graph_def).replace("\n", "\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "g").write_bytes(text.encode(encoding))
        assert read_graph_def(tmp_path / "g") == graph_def


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (v1.GraphDef(node=[placeholder()]).SerializeToString()[:-3], "cut short"),
        (b"node { nome: 'a' }", "error at 1:8"),
        (b"node { attr { value { func { " + b"attr { value { func { " * 2000, "nested"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(tmp_path, data, cause):
    (tmp_path / "bad.pb").write_bytes(data)
    with pytest.raises(tf.errors.DataLossError, match=rf"bad\.pb.*{cause}"):
        read_graph_def(tmp_path / "bad.pb")


def test_flipped_bits_give_a_result_or_a_clear_error(tmp_path):
    graph_def, _ = load("scan")
    graph_def = v1.graph_util.extract_sub_graph(graph_def, ["loss"])
    data, rng = graph_def.SerializeToString(deterministic=True), np.random.default_rng(0)
    refused = 0
    for position in rng.integers(0, len(data), 60):
        damaged = bytearray(data)
        damaged[position] ^= 1 << int(rng.integers(8))
        (tmp_path / "g").write_bytes(damaged)
        try:
            graph = imported(read_graph_def(tmp_path / "g"))
            ends = [[graph.get_tensor_by_name(name)] for name in ("x:0", "loss:0")]
            modernized(Function("f", graph, *ends))
        except (tf.errors.OpError, ValueError):
            refused += 1
    assert refused > 20
