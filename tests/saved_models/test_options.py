"""The options and hooks of saving, and a save that was cut short."""

import shutil

import pytest

import headrace as tf


def test_function_aliases(tmp_path):
    model = tf.Module()
    model.double = tf.function(lambda x: x * 2)
    model.double(tf.ones(1)), model.double(tf.ones(2))
    model.negate = tf.function(lambda x: -x).get_concrete_function(tf.ones([]))
    aliases = {"twice": model.double, "minus": [model.negate]}
    tf.saved_model.save(
        model, tmp_path, options=tf.saved_model.SaveOptions(function_aliases=aliases)
    )
    options = tf.saved_model.LoadOptions(experimental_load_function_aliases=True)
    loaded = tf.saved_model.load(tmp_path, options=options)
    assert loaded.function_aliases["twice"] is loaded.double
    assert float(loaded.function_aliases["minus"][0](tf.ones([]))) == -1
    with pytest.raises(TypeError, match=r"function_aliases\['f'\]"):
        tf.saved_model.save(
            model, tmp_path, options=tf.saved_model.SaveOptions(function_aliases={"f": abs})
        )


def test_the_private_export_hook_is_refused(tmp_path):
    class Custom(tf.Module):
        def _export_to_saved_model_graph(self, **kwargs):
            return []

    with pytest.raises(NotImplementedError, match="_export_to_saved_model_graph"):
        tf.saved_model.save(Custom(), tmp_path)


def test_a_checkpoint_reads_the_committed_model(tmp_path):
    for value in (1, 2):
        tf.saved_model.save(tf.train.Checkpoint(v=tf.Variable(value)), tmp_path / str(value))
    shutil.move(tmp_path / "2", tmp_path / "1/.saved")
    v = tf.Variable(0)
    tf.train.Checkpoint(v=v).read(tmp_path / "1")
    assert int(v) == 2
