import errno
import itertools
import json
import os
import shutil

import numpy as np
import pytest

import headrace as tf

v1 = tf.compat.v1


def stored_value(prefix):
    return tf.train.load_variable(prefix, "v/.ATTRIBUTES/VARIABLE_VALUE").tolist()


def test_saving_over_a_checkpoint_leaves_a_whole_one_at_every_step(tmp_path, monkeypatch):
    folder, seen = tmp_path / "live", []
    variable = tf.Variable([1.0], shape=[None])
    checkpoint = tf.train.Checkpoint(v=variable)
    checkpoint.write(folder / "c")

    def inspecting(original):
        def step(*args):
            original(*args)
            # A copy is what a process killed at this moment would leave.
            seen.append(stored_value(shutil.copytree(folder, tmp_path / str(len(seen))) / "c"))

        return step

    for name in ("replace", "remove"):
        monkeypatch.setattr(os, name, inspecting(getattr(os, name)))
    variable.assign([2.0, 3.0])
    checkpoint.write(folder / "c")
    assert [value for value, _ in itertools.groupby(seen)] == [[1.0], [2.0, 3.0]]
    assert sorted(os.listdir(folder)) == ["c.data-00000-of-00001", "c.index"]


def test_a_full_disk_keeps_the_previous_checkpoint(tmp_path, monkeypatch):
    variable = tf.Variable([1.0])
    checkpoint = tf.train.Checkpoint(v=variable)
    checkpoint.write(tmp_path / "c")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    variable.assign([2.0])
    with pytest.raises(tf.errors.ResourceExhaustedError, match="No space"):
        checkpoint.write(tmp_path / "c")
    assert stored_value(tmp_path / "c") == [1.0]
    assert len(os.listdir(tmp_path)) == 2


def test_a_failed_restore_changes_no_variable(tmp_path):
    path = tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable([1.0])).write(tmp_path / "c")
    a = tf.Variable(5.0)
    with pytest.raises(ValueError, match=r"b/\.ATTRIBUTES"):
        tf.train.Checkpoint(a=a, b=tf.Variable([1.0, 2.0])).restore(path)
    assert float(a) == 5


def test_manager_keeps_the_latest_across_restarts(tmp_path):
    folder, step = tmp_path / "é [1] *", tf.Variable(0)
    for _ in range(2):
        checkpoint = tf.train.Checkpoint(step=step)
        manager = tf.train.CheckpointManager(
            checkpoint, folder, 2, step_counter=step, checkpoint_interval=2
        )
        manager.restore_or_initialize()
        for _ in range(4):
            step.assign_add(1)
            manager.save()
    assert [os.path.basename(path) for path in manager.checkpoints] == ["ckpt-3", "ckpt-4"]
    assert len(os.listdir(folder)) == 5
    assert list(tf.train.checkpoints_iterator(folder, timeout=0)) == [manager.latest_checkpoint]
    assert tf.train.get_checkpoint_state(folder).all_model_checkpoint_paths == manager.checkpoints


def test_containers_stay_plain_and_keys_must_be_text(tmp_path):
    model, layers = tf.Module(), []
    model.layers, model.settings = layers, {1: "one", "rate": [0.5]}
    layers.append(tf.Variable(1.0))
    path = tf.train.Checkpoint(model).write(tmp_path / "c")
    assert model.layers is layers
    assert json.dumps(model.settings) == '{"1": "one", "rate": [0.5]}'
    assert tf.train.list_variables(path)[1] == ("layers/0/.ATTRIBUTES/VARIABLE_VALUE", [])
    assert tf.train.CheckpointView(path).diff(model) == ([], [])
    assert tf.train.TrackableView(model).descendants()[1] is layers
    model.settings[2] = tf.Variable(2.0)
    with pytest.raises(ValueError, match="only string keys"):
        tf.train.Checkpoint(model).write(path)


def test_writing_inside_a_function(tmp_path):
    variable = tf.Variable([1.0])
    checkpoint = tf.train.Checkpoint(v=variable)
    step = tf.function(
        lambda path: checkpoint.write(path) if variable.assign_add([1.0]) is not None else None
    )
    step(tf.constant(str(tmp_path / "c")))
    assert stored_value(tmp_path / "c") == [2.0]


def test_checkpoint_in_a_graph(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        variable = tf.Variable(1.0)
        checkpoint = tf.train.Checkpoint(v=variable)
        checkpoint.restore(None).initialize_or_restore()
        path = checkpoint.save(tmp_path / "c")
        session.run(variable.assign(7.0))
        checkpoint.restore(path).assert_consumed().run_restore_ops()
        assert session.run(variable) == 1


def test_modification_times_prefer_the_index_and_skip_missing_checkpoints(tmp_path):
    for name, time in {"new.index": 5.5, "new": 9, "old": 7.25, "part-0-of-1": 3}.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    prefixes = [tmp_path / name for name in ("new", "none", "old", "part-?-of-1", "part")]
    assert v1.train.get_checkpoint_mtimes(prefixes) == [5.0, 7.0, 3.0]


def test_saver_rotates_restores_and_refuses_other_shapes(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        a, b = v1.Variable(1.0, name="net/a"), v1.Variable([2.0], name="net/b")
        saver = v1.train.Saver(max_to_keep=2)
        session.run(v1.global_variables_initializer())
        paths = [
            saver.save(session, tmp_path / "m", step, write_meta_graph=False) for step in range(3)
        ]
        assert [v1.train.checkpoint_exists(path) for path in paths] == [False, True, True]
        session.run(a.assign(9.0))
        saver.restore(session, tf.train.latest_checkpoint(tmp_path))
        assert session.run([a, b]) == [1, [2]]
    with tf.Graph().as_default(), v1.Session() as session:
        a, b = v1.Variable(5.0, name="net/a"), v1.Variable([2.0, 3.0], name="net/b")
        warm = v1.Variable(0.0, name="copy/a")
        v1.train.init_from_checkpoint(tmp_path, {"net/": "copy/"})
        session.run(v1.global_variables_initializer())
        with pytest.raises(tf.errors.InvalidArgumentError, match="net/b"):
            v1.train.Saver([a, b]).restore(session, paths[-1])
        assert session.run([a, warm]) == [5, 1]
    eager = tf.Variable(np.zeros(1, np.float32), name="net/b")
    tf.train.Checkpoint(any_name=eager).restore(paths[-1]).assert_existing_objects_matched()
    assert eager.numpy() == [2]


def test_write_callbacks_may_be_methods(tmp_path):
    calls = []

    class Listener:
        def without_prefix(self):
            calls.append(None)

    callbacks = [Listener().without_prefix, calls.append]
    options = tf.train.CheckpointOptions(experimental_write_callbacks=callbacks)
    path = tf.train.Checkpoint(v=tf.Variable(1)).write(tmp_path / "c", options)
    assert calls == [None, path]


def test_a_manager_retries_a_step_whose_save_failed(tmp_path):
    step, folder = tf.Variable(5), tmp_path / "folder"
    manager = tf.train.CheckpointManager(
        tf.train.Checkpoint(v=step), folder, 1, step_counter=step, checkpoint_interval=10
    )
    folder.touch()
    with pytest.raises(tf.errors.OpError):
        manager.save()
    folder.unlink()
    assert stored_value(manager.save()) == 5


def test_a_prefix_may_be_a_tensor(tmp_path):
    checkpoint = tf.train.Checkpoint(v=tf.Variable([1.0]))
    path = checkpoint.save(tf.constant(str(tmp_path / "c")))
    assert path == str(tmp_path / "c-1")
    checkpoint.restore(tf.constant(path)).assert_consumed()
