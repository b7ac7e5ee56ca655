import numpy as np
import pytest

import headrace as tf
from headrace import offload
from headrace._cli import convert, offload as offload_command
from tests.offload.graphs import IMAGES, assert_close, graph_of, network, run

FUSED = "RemoteFusedGraphExecute"


def fused_and_checked(graph_def, outputs=("y",), **options):
    before = graph_def.SerializeToString(deterministic=True)
    fused = offload.fuse(graph_def, inputs={"x": IMAGES}, outputs=outputs, **options)
    assert graph_def.SerializeToString(deterministic=True) == before
    fused = type(fused).FromString(fused.SerializeToString())
    fetches = [name + ":0" * (":" not in name) for name in outputs]
    for feed in ({"x:0": IMAGES}, {"x:0": IMAGES[:1] * 2}):
        for got, expected in zip(
            run(fused, fetches, feed), run(graph_def, fetches, feed), strict=True
        ):
            assert_close(got, expected)
    return [node.op for node in fused.node if node.op != "Const"]


def test_a_whole_network_becomes_one_node():
    assert fused_and_checked(graph_of(network)) == ["Placeholder", FUSED]


def test_a_host_op_splits_regions_without_a_cycle():
    def build(x):
        early = tf.nn.relu(x) * 2
        tf.add(tf.math.cumsum(early, 1) * 3, early, name="y")

    assert sorted(fused_and_checked(graph_of(build))) == ["Cumsum", "Placeholder", FUSED, FUSED]
    reasons = offload.placement(graph_of(build), inputs={"x": IMAGES}, outputs=["y"])
    assert {name for name, why in reasons.items() if why} == {"Cumsum"}


def test_all_output_names_stay_valid():
    def build(x):
        tf.split(tf.exp(x, name="e"), 3, 1, name="parts")[0] + 1

    assert fused_and_checked(graph_of(build), ["parts:1", "e:0", "add"]).count(FUSED) == 1


@pytest.mark.parametrize(
    ("choice", "left", "count"),
    [
        ({"nodes": ["conv", "pool"]}, "Relu", 2),
        ({"op_types": ["Conv2D", "BiasAdd", "Relu"]}, "MaxPool", 1),
        ({"border_inputs": ["conv"], "border_outputs": ["pool:0"]}, "Conv2D", 1),
    ],
)
def test_the_caller_can_choose(choice, left, count):
    types = fused_and_checked(graph_of(network), **choice)
    assert left in types and types.count(FUSED) == count


def test_sizes_from_the_host_are_compiled_in():
    def build(x):
        tf.reshape(x * 2, [tf.shape(x)[0], -1], name="y")

    assert fused_and_checked(graph_of(build), op_types=["Mul", "Reshape"]).count(FUSED) == 1


def test_old_branches_stay_on_the_host():
    def build(x):
        low, high = tf.raw_ops.Switch(data=tf.exp(x), pred=tf.shape(x)[0] > 1)
        tf.tanh(tf.raw_ops.Merge(inputs=[tf.sin(low), tf.cos(high)])[0], name="y")

    types = fused_and_checked(graph_of(build))
    assert "Sin" in types and "Tanh" not in types


def test_refusals_name_their_cause():
    graph_def = graph_of(lambda x: tf.exp(tf.math.cumsum(x, name="c"), name="y"))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"c \(Cumsum\): it has no lowering"):
        fused_and_checked(graph_def, nodes=["c"])
    with pytest.raises(tf.errors.NotFoundError, match="register_executor"):
        fused_and_checked(graph_def, executor="absent")
    with pytest.raises(tf.errors.UnavailableError, match="no provider 'QNN'"):
        fused_and_checked(graph_def, options={"provider": "QNN"})
    with pytest.raises(tf.errors.UnimplementedError, match="Cumsum"):
        offload.to_onnx(graph_def, inputs={"x": IMAGES}, outputs=["y"])


def test_a_file_cannot_make_a_provider_load_a_library():
    fused = offload.fuse(
        graph_of(network), inputs={"x": IMAGES}, outputs=["y"], options={"backend_path": "a.so"}
    )
    changed = type(fused).FromString(fused.SerializeToString().replace(b"a.so", b"b.so"))
    with pytest.raises(tf.errors.PermissionDeniedError, match=r"b\.so"):
        run(changed, "y:0", {"x:0": IMAGES})


def test_a_vendor_executor_compiles_once_for_each_shape():
    compiled = []

    class OnlyConvolutions:
        def refusal(self, node, used_ports):
            return None if node.type in ("Conv2D", "Const") else "only convolutions"

        def compile(self, function, options):
            compiled.append((function.inputs[0].shape[0], options))
            return function.run

    offload.register_executor("test", OnlyConvolutions())
    fused = offload.fuse(
        graph_of(network),
        inputs={"x": IMAGES},
        outputs=["y"],
        executor="test",
        options={"level": 2},
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(fused, name="")
        for rows in (2, 2, 1, 2, 2, 1):
            assert session.run("y:0", {"x:0": IMAGES[:rows]}).shape == (rows, 5)
    assert compiled == [(2, {"level": "2"}), (1, {"level": "2"})]


def test_the_commands_take_a_saved_model(tmp_path, capsys):
    import onnx
    import onnxruntime

    model = tf.Module()
    model.scale = tf.Variable(0.5)
    model.serve = tf.function(
        lambda images: {"scores": network(images * model.scale)}, [tf.TensorSpec([None, 6, 6, 3])]
    )
    saved, written = str(tmp_path / "model"), str(tmp_path / "model.onnx")
    tf.saved_model.save(model, saved, model.serve)
    np.save(tmp_path / "x.npy", IMAGES)
    expected = model.serve(IMAGES)["scores"].numpy()

    convert.main([saved, written, str(tmp_path / "x.npy")])
    onnx.checker.check_model(written, full_check=True)
    assert_close(
        onnxruntime.InferenceSession(written).run(["scores"], {"images": IMAGES})[0], expected
    )

    offload_command.main([saved, "-o", str(tmp_path / "fused.pb")])
    report = capsys.readouterr().out
    assert "On the host: 0 nodes" in report and "with 1 fused node." in report
    fused = tf.compat.v1.GraphDef.FromString((tmp_path / "fused.pb").read_bytes())
    assert_close(run(fused, "scores:0", {"images:0": IMAGES}), expected)


def test_an_empty_batch():
    graph_def = graph_of(lambda x: tf.nn.relu(x * 2, name="y"))
    fused = offload.fuse(graph_def, inputs={"x": IMAGES}, outputs=["y"])
    assert run(fused, "y:0", {"x:0": IMAGES[:0]}).shape == IMAGES[:0].shape


def test_an_empty_list_of_axes_from_the_host():
    def build(x):
        axes = tf.raw_ops.BroadcastGradientArgs(s0=tf.shape(x)[1:], s1=[6, 6, 3])[0]
        tf.nn.relu(tf.reduce_sum(x, axes), name="y")

    assert FUSED in fused_and_checked(graph_of(build))


def test_the_fused_file_keeps_lookup_tables(tmp_path):
    model = tf.Module()
    initializer = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0])
    model.table = tf.lookup.StaticHashTable(initializer, -1.0)
    model.serve = tf.function(
        lambda words: {"y": tf.exp(model.table.lookup(words))}, [tf.TensorSpec([3], tf.string)]
    )
    tf.saved_model.save(model, tmp_path / "model", model.serve)
    offload_command.main([str(tmp_path / "model"), "-o", str(tmp_path / "fused.pb")])
    fused = tf.compat.v1.GraphDef.FromString((tmp_path / "fused.pb").read_bytes())
    assert FUSED in [node.op for node in fused.node]
    assert_close(run(fused, "y:0", {"words:0": ["b", "?", "a"]}), np.exp(np.float32([2, -1, 1])))


def test_a_fed_variable_needs_no_value(tmp_path, capsys):
    with tf.Graph().as_default() as graph:
        tf.exp(tf.identity(tf.compat.v1.get_variable("w", [2]), name="read"), name="y")
    path = tf.compat.v1.train.write_graph(graph, str(tmp_path), "model.pb", as_text=False)
    np.save(tmp_path / "w.npy", np.float32([0, 1]))
    convert.main([path, str(tmp_path / "m.onnx"), f"read={tmp_path}/w.npy", "--fetch", "y"])
    assert "output y: float32 (2,)" in capsys.readouterr().out
