"""Names in a model file are text: they never become markup, or commands for a terminal."""

import importlib
import json
from xml.etree import ElementTree

import numpy as np
import pytest

import headrace as tf
from headrace._engine.formats.checkpoints.bundle import write_bundle

v1 = tf.compat.v1
MARKUP = "<script>'\"&[/red][link=x]{0}%s\\"
CONTROLS = "\x1b]0;x\x07\x9b2J\r\u202e\nforged"


def graph_def(suffix):
    with tf.Graph().as_default() as graph:
        tf.nn.relu(v1.placeholder(tf.float32, [1, 2], "x"), name="y")
    result = graph.as_graph_def()
    for node in result.node:
        node.name += suffix
        node.input[:] = [name + suffix for name in node.input]
    return result


def write_model(kind, suffix):
    if kind == "checkpoint":
        write_bundle("model", {"key" + suffix: (np.ones(1, np.float32), tf.float32)})
    elif kind == "signature":
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(tf.float32, [1, 2])
            signature = v1.saved_model.predict_signature_def({suffix: x}, {suffix: x * x})
            builder = v1.saved_model.Builder("model")
            builder.add_meta_graph_and_variables(session, [suffix], {suffix: signature})
            builder.save()
    else:
        message = graph_def(suffix if kind == "node" else "")
        message.node[-1].op += suffix if kind == "op" else ""
        tf.io.write_graph(message, ".", "model", as_text=False)


@pytest.mark.parametrize("suffix", [MARKUP, CONTROLS], ids=["markup", "controls"])
@pytest.mark.parametrize("kind", ["node", "op", "signature", "checkpoint"])
def test_commands_print_names_as_text(kind, suffix, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "300")
    write_model(kind, suffix)
    np.save("x.npy", np.ones([1, 2], np.float32))
    commands = {
        "show": ["--svg", "model.svg"],
        "predict": ["x.npy"],
        "profile": ["--runs", "1", "--trace", "trace.json"],
        "convert": ["model.onnx", "x.npy"],
        "offload": ["x.npy"],
    }
    for command, arguments in commands.items():
        refusal = ""
        try:
            importlib.import_module(f"headrace._cli.{command}").main(["model", *arguments])
        except SystemExit as error:
            refusal = str(error)
        text = "".join(capfd.readouterr()) + refusal
        assert text.replace("\n", "").isprintable(), command
        assert "\nforged" not in text, command
        assert command != "show" or suffix is CONTROLS or MARKUP in text
    if kind != "checkpoint":
        tags = {element.tag.partition("}")[2] for element in ElementTree.parse("model.svg").iter()}
        assert tags <= {"svg", "style", "path", "g", "title", "rect", "text"}
    if kind == "node" and suffix is MARKUP:
        trace = json.loads((tmp_path / "trace.json").read_text())
        assert json.dumps("y" + MARKUP) in json.dumps(trace)


def test_a_node_name_with_control_characters_is_refused():
    with tf.Graph().as_default(), pytest.raises(ValueError, match=r"'x\\x1b.*invalid characters"):
        tf.import_graph_def(graph_def(CONTROLS))


def test_an_error_shows_control_characters_as_escapes():
    with pytest.raises(tf.errors.NotFoundError) as caught:
        tf.train.load_checkpoint("no\x1b[2Jsuch")
    assert "\x1b" not in str(caught.value)
    assert "no\\x1b[2Jsuch" in str(caught.value)
