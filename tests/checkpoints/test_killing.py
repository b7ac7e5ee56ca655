"""A process that saves over and over is killed, and what it leaves must be whole."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

import headrace as tf

SAVING_FOREVER = """
import sys
import headrace as tf

kind, folder = sys.argv[1:]
model = tf.Module()
model.a, model.b = tf.Variable(tf.zeros(50_000)), tf.Variable(0.0)
checkpoint = tf.train.Checkpoint(model)
manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=1)
for step in range(1, 10_000):
    model.a.assign(tf.fill([50_000], float(step)))
    model.b.assign(step)
    if kind == "saved_model":
        model.step = tf.function(lambda: float(step), input_signature=[])
        tf.saved_model.save(model, folder)
    else:
        manager.save(0 if kind == "same_prefix" else None)
    print(step, flush=True)
"""


@pytest.mark.parametrize("kind", ["same_prefix", "numbered", "saved_model"])
def test_a_killed_save_leaves_a_whole_one(kind, tmp_path):
    for delay in (0.002, 0.017):
        command = [sys.executable, "-c", SAVING_FOREVER, kind, str(tmp_path)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            first = child.stdout.readline()
            time.sleep(delay)
            child.kill()
            finished = int((first + child.stdout.read()).split()[-1])
        if kind == "saved_model":
            model = tf.saved_model.load(tmp_path)
            assert float(model.step()) == float(model.b)
        else:
            model = tf.Module()
            model.a, model.b = tf.Variable(tf.zeros(50_000)), tf.Variable(0.0)
            tf.train.Checkpoint(model).read(tf.train.latest_checkpoint(tmp_path))
        assert float(model.b) in (finished, finished + 1)
        np.testing.assert_array_equal(model.a, float(model.b))


def test_the_next_save_removes_what_a_killed_one_left(tmp_path):
    for name in ("c.tmp0123456789abcdef", "c.index.tmp0123456789abcdef", "c.tmp"):
        (tmp_path / name).touch()
    tf.train.Checkpoint(v=tf.Variable(1)).write(tmp_path / "c")
    assert sorted(os.listdir(tmp_path)) == ["c.data-00000-of-00001", "c.index", "c.tmp"]
