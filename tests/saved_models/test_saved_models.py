"""SavedModels: files from TensorFlow and from every release, damage, crashes and file access."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import headrace as tf
from headrace._cli import predict, profile, show
from headrace._engine.core import file_access
from headrace._engine.formats.saved_model import directory
from tests.saved_models.models import MODELS, X, check_objects, close

v1 = tf.compat.v1
WRITTEN = Path(__file__).parent / "written"


@pytest.mark.parametrize(
    "folder", sorted(WRITTEN.glob("*/*")), ids=lambda p: "/".join(p.parts[-2:])
)
def test_files_written_earlier(folder):
    MODELS[folder.name][1](tf, str(folder))


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name, tmp_path):
    write, check = MODELS[name]
    write(tf, str(tmp_path / "é [1]"))
    check(tf, str(tmp_path / "é [1]"))


def test_a_loaded_model_saves_again_also_over_itself(tmp_path):
    shutil.copytree(WRITTEN / "tensorflow-2.22/objects", tmp_path / "m")
    (tmp_path / "m/notes.txt").write_text("mine")
    tf.saved_model.save(tf.saved_model.load(tmp_path / "m"), tmp_path / "m")
    check_objects(tf, tmp_path / "m")
    names = ["assets", "fingerprint.pb", "notes.txt", "saved_model.pb", "variables"]
    assert sorted(os.listdir(tmp_path / "m")) == names
    assert (
        tf.saved_model.experimental.read_fingerprint(tmp_path / "m").singleprint().count("/") == 3
    )


def test_a_loaded_graph_saves_as_objects(tmp_path):
    old = tf.saved_model.load(WRITTEN / "tensorflow-2.22/graph", ["serve"])
    old.variables[-1].assign(2 * X)
    tf.saved_model.save(old, tmp_path)
    close(tf.saved_model.load(tmp_path).signatures["f"](rows=X)["y"], 2 * X @ X)


def test_two_loads_share_nothing():
    first, second = (tf.saved_model.load(WRITTEN / "tensorflow-2.22/objects") for _ in range(2))
    first.tally._restore_from_tensors({"count": tf.constant(0)})
    assert [int(model.state()[0]) for model in (first, second)] == [7, 37]
    with pytest.raises(ValueError, match=r"(?s)Could not find matching.*scale"):
        first(X, scale=3)
    assert tf.function(first)(X).shape == (2, 2)


def scaler(factor):
    model = tf.Module()
    model.factor = tf.Variable(factor)
    model.f = tf.function(lambda x: x * model.factor + factor, [tf.TensorSpec([None])])
    return model


def answer(folder):
    return float(tf.saved_model.load(folder).f([1.0])[0])


def test_optimizer_slots_survive(tmp_path):
    model = scaler(1.0)
    model.optimizer = v1.train.MomentumOptimizer(0.1, 0.9)
    model.optimizer.apply_gradients([(tf.constant(3.0), model.factor)])
    tf.saved_model.save(model, tmp_path)
    tf.saved_model.save(tf.saved_model.load(tmp_path), tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert float(loaded.optimizer.get_slot(loaded.factor, "momentum")) == 3


def test_what_cannot_be_saved_leaves_the_old_model(tmp_path):
    model, stray = scaler(1.0), tf.Variable(1.0, name="stray")
    tf.saved_model.save(model, tmp_path)
    model.g = tf.function(lambda: stray + 1, input_signature=[])
    with pytest.raises(AssertionError, match=r"untracked.*stray"):
        tf.saved_model.save(model, tmp_path)
    with pytest.raises(ValueError, match="input_signature"):
        tf.saved_model.save(model, tmp_path, tf.function(lambda x: x))
    assert answer(tmp_path) == 2


def test_a_crash_at_any_step_leaves_a_whole_model(tmp_path, monkeypatch):
    """Each state that a save passes through is copied, as kill -9 would leave it."""
    folder, states = tmp_path / "m", []
    tf.saved_model.save(scaler(1.0), folder)

    def watched(call):
        def step(*args, **kwargs):
            states.append(shutil.copytree(folder, tmp_path / f"state{len(states)}"))
            return call(*args, **kwargs)

        return step

    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "link", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        tf.saved_model.save(scaler(10.0), folder)
    answers = [*map(answer, states)]
    assert set(answers) == {2, 20} and answers == sorted(answers)
    halfway = states[answers.index(20) + 2]
    tf.saved_model.save(scaler(100.0), halfway)
    assert (answer(halfway), list(halfway.glob(".*"))) == (200, [])


def test_a_full_disk_leaves_the_old_model(tmp_path, monkeypatch):
    def fail(path, data):
        raise OSError(28, "No space left on device")

    tf.saved_model.save(scaler(1.0), tmp_path)
    monkeypatch.setattr(directory, "write_atomically", fail)
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.saved_model.save(scaler(10.0), tmp_path)
    assert (answer(tmp_path), list(tmp_path.glob(".*"))) == (2, [])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-20], "checksum"),
        (lambda data: data[:200] + bytes([data[200] ^ 4]) + data[201:], "checksum"),
        (lambda data: b"", "empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ],
)
def test_a_damaged_graph_file(tmp_path, damage, cause):
    tf.saved_model.save(scaler(1.0), tmp_path)
    path = tmp_path / "saved_model.pb"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(tf.errors.DataLossError, match=rf"saved_model\.pb.*{cause}"):
        tf.saved_model.load(tmp_path)


def test_missing_parts_and_wrong_tags(tmp_path):
    with pytest.raises(OSError, match="does not exist"):
        tf.saved_model.load(tmp_path)
    with pytest.raises(ValueError, match="several graphs"):
        tf.saved_model.load(WRITTEN / "tensorflow-2.22/graph")
    with pytest.raises(RuntimeError, match="only"):
        tf.saved_model.load(WRITTEN / "tensorflow-2.22/graph", "gpu")
    tf.saved_model.save(scaler(1.0), tmp_path)
    next(tmp_path.glob("variables/*.data*")).unlink()
    with pytest.raises(tf.errors.NotFoundError, match="data-00000"):
        tf.saved_model.load(tmp_path)
    options = tf.saved_model.LoadOptions(experimental_skip_checkpoint=True)
    assert float(tf.saved_model.load(tmp_path, options=options).factor) == 0


def test_a_model_touches_only_its_folder_and_passed_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(file_access, "_allowed", [])
    outside, inside = str(tmp_path / "outside"), str(tmp_path / "m/inside")

    def read(path):
        return tf.raw_ops.RestoreV2(
            prefix=path, tensor_names=["a"], shape_and_slices=[""], dtypes=[tf.int32]
        )[0]

    def write(path):
        tf.raw_ops.SaveV2(
            prefix=path, tensor_names=["a"], shape_and_slices=[""], tensors=[tf.constant(4)]
        )

    model, text = tf.Module(), [tf.TensorSpec([], tf.string)]
    model.read, model.write = tf.function(read, text), tf.function(write, text)
    model.read_outside = tf.function(lambda: read(inside + "/../../outside"), [])
    model.read_inside = tf.function(lambda: read(inside), [])
    model.write_inside = tf.function(lambda: write(inside), [])
    tf.saved_model.save(model, tmp_path / "m")
    write(outside), write(inside)
    loaded = tf.saved_model.load(tmp_path / "m")
    for refused in (loaded.read_outside, loaded.write_inside):
        with pytest.raises(tf.errors.PermissionDeniedError, match="allow_file_access"):
            refused()
    loaded.write(str(tmp_path / "passed"))
    assert [int(loaded.read_inside()), int(loaded.read(str(tmp_path / "passed")))] == [4, 4]
    tf.allow_file_access(tmp_path)
    with pytest.raises(tf.errors.PermissionDeniedError):
        loaded.write_inside()
    monkeypatch.setenv("HEADRACE_ALLOW_FILES", str(tmp_path))
    loaded.write_inside()
    with pytest.raises(tf.errors.PermissionDeniedError, match="outside"):
        directory.asset_path(str(tmp_path / "m"), "../../outside")


def test_loading_does_not_let_a_model_write_its_own_files(tmp_path):
    (tmp_path / "words.txt").write_text("a")
    with tf.Graph().as_default(), v1.Session() as session:
        path = tf.constant(str(tmp_path / "words.txt"))
        write = tf.raw_ops.SaveV2(
            prefix=path, tensor_names=["a"], shape_and_slices=[""], tensors=[path]
        )
        builder = v1.saved_model.Builder(tmp_path / "m")
        builder.add_meta_graph_and_variables(session, ["serve"], None, [path], main_op=write)
        builder.save()
    with pytest.raises(tf.errors.PermissionDeniedError):
        tf.saved_model.load(tmp_path / "m")
    with pytest.raises(tf.errors.PermissionDeniedError):
        v1.saved_model.load(v1.Session(graph=tf.Graph()), ["serve"], tmp_path / "m")


def test_simple_save_and_signature_helpers(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        text, x = v1.placeholder(tf.string), v1.placeholder(tf.float32)
        v1.saved_model.simple_save(session, tmp_path, {"x": x}, {"y": x * 2})
        for signature in (
            v1.saved_model.regression_signature_def(text, x),
            v1.saved_model.classification_signature_def(text, None, x),
        ):
            assert v1.saved_model.is_valid_signature(signature)
            assert v1.saved_model.get_tensor_from_tensor_info(signature.inputs["inputs"]) is text
        with pytest.raises(ValueError, match="string inputs"):
            v1.saved_model.regression_signature_def(x, x)
        with pytest.raises(AssertionError, match="isn't empty"):
            v1.saved_model.Builder(tmp_path)
    assert v1.saved_model.maybe_saved_model_directory(tmp_path)
    assert float(tf.saved_model.load(tmp_path).signatures["serving_default"](x=2.0)["y"]) == 4


@pytest.fixture
def graph_files(tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        tf.matmul(x, tf.Variable(X, name="w"), name="dense/y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, tmp_path / "run/model")
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["dense/y"]
        )
    frozen.node.add(name="note", op="Odd<&>[bold]", input=["x"])
    v1.train.write_graph(frozen, tmp_path, "frozen.model")
    np.save(tmp_path / "x.npy", X)
    return tmp_path


def test_show(graph_files, capsys):
    svg = graph_files / "graph.svg"
    for path, expected in [
        (WRITTEN / "tensorflow-2.22/objects", ["SavedModel", "serving_default", "layers/0/w"]),
        (WRITTEN / "tensorflow-2.22/objects/saved_model.pb", ["Signature state"]),
        (graph_files / "run", ["meta graph", "(2, 2)"]),
        (graph_files / "frozen.model", ["GraphDef", "Unsupported", "Odd<&>[bold]"]),
    ]:
        show.main([str(path), "--svg", str(svg)])
        printed = capsys.readouterr().out
        assert all(text in printed for text in expected), printed
        assert "MatMul" in "".join(ElementTree.parse(svg).getroot().itertext())
    show.main([str(WRITTEN / "tensorflow-2.22/graph/variables/variables.index")])
    assert "checkpoint" in capsys.readouterr().out


def test_predict(graph_files):
    x, out = str(graph_files / "x.npy"), str(graph_files / "out.npz")
    for model in ("run/model.meta", "frozen.model"):
        predict.main([str(graph_files / model), f"x={x}", "--fetch", "dense/y", "-o", out])
        close(np.load(out)["dense/y"], X @ X)
    objects = str(WRITTEN / "tensorflow-2.22/objects")
    subprocess.run([sys.executable, "-m", "headrace", "predict", objects, x, "-o", out], check=True)
    close(np.load(out)["y"], X @ X + 1)
    assert np.load(out)["name"].tolist() == ["größe".encode(), b"b"]
    np.save(graph_files / "text.npy", ["a"])
    for arguments, message in [
        ([objects], "needs values"),
        ([objects, f"columns={x}"], "nothing named"),
        ([objects, str(graph_files / "text.npy")], "cannot hold"),
        ([objects, str(graph_files / "frozen.model")], "not a .npy"),
        ([objects, x, "--signature", "other"], "no signature"),
        ([str(graph_files / "absent")], "no model"),
    ]:
        with pytest.raises(SystemExit, match=message):
            predict.main(arguments)


def test_profile(graph_files, capsys):
    model, trace = str(graph_files / "run"), graph_files / "trace.json"
    profile.main([model, "--batch", "3", "--runs", "2", "--trace", str(trace)])
    printed = capsys.readouterr().out
    assert "x: random float32 (3, 2)" in printed and "MatMul" in printed
    assert any("MatMul" in event["name"] for event in json.loads(trace.read_text())["traceEvents"])


def test_tables_and_ragged_results(tmp_path):
    words = tmp_path / "words.txt"
    words.write_text("a\nb\n")
    model = tf.Module()
    initializer = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
    model.fixed = tf.lookup.StaticHashTable(initializer, -1)
    model.growing = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    model.growing.insert(["b"], tf.constant([7], tf.int64))
    model.f = tf.function(
        lambda x: (model.fixed.lookup(x), model.growing.lookup(x), tf.strings.split(x)),
        [tf.TensorSpec([None], tf.string)],
    )
    tf.saved_model.save(model, tmp_path / "m")
    words.unlink()
    fixed, growing, parts = tf.saved_model.load(tmp_path / "m").f(["b", "x y"])
    assert [fixed.numpy().tolist(), growing.numpy().tolist()] == [[1, -1], [7, -1]]
    assert parts.to_list() == [[b"b"], [b"x", b"y"]]


def test_a_drawing_shows_no_variable_as_an_input(tmp_path):
    model = tf.Module()
    model.w = tf.Variable(2.0)
    model.f = tf.function(lambda x: x * model.w, [tf.TensorSpec([])])
    tf.saved_model.save(model, tmp_path, model.f)
    show.main([str(tmp_path), "--svg", str(tmp_path / "g.svg")])
    assert (tmp_path / "g.svg").read_text().count('class="input"') == 1
