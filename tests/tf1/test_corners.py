"""Less common arguments of TensorFlow 1's layers, datasets and checkpoints."""

import numpy as np
import pytest

import headrace as tf

v1 = tf.compat.v1
# The first row of the output and of its gradient, and then the averages, from TensorFlow 1.15.
FREE = [-0.10911, 0.42189, -0.37239, -3.55172]
CLIPPED = [-0.47328, 0.03711, -0.26417, -2.4017]
AVERAGES = {
    "moving_mean": [1.08, 1.08],
    "moving_variance": [3.06029, 3.26276],
    "moving_stddev": [1.74965, 1.80659],
    "renorm_mean": [1.92, 1.92],
    "renorm_stddev": [2.33272, 2.43394],
}


@pytest.mark.parametrize(
    ("clipping", "expected"), [(None, FREE), ({"rmax": 1.5, "rmin": 0.5, "dmax": 0.5}, CLIPPED)]
)
def test_batch_renormalization(clipping, expected):
    with tf.Graph().as_default(), v1.Session() as session:
        x, training = tf.constant([[1.0, 2], [3, 8], [8, -1], [0, 3]]), v1.placeholder(tf.bool, [])
        options = {"momentum": 0.8, "renorm_momentum": 0.6, "renorm_clipping": clipping}
        y = v1.layers.batch_normalization(x, training=training, renorm=True, **options)
        fetches = y[0], tf.gradients(y**3, x)[0][0], v1.get_collection("update_ops")
        session.run(v1.global_variables_initializer())
        _, second, third = (session.run(fetches, {training: on}) for on in (True, True, False))
        averages = session.run({v.op.name.split("/")[1]: v for v in v1.global_variables()[2:]})
    np.testing.assert_allclose(np.concatenate(second[:2]), expected, atol=3e-5)
    np.testing.assert_allclose(third[0], [-0.04572, 0.50925], atol=1e-5)
    assert list(averages) == list(AVERAGES)
    np.testing.assert_allclose([*averages.values()], [*AVERAGES.values()], atol=1e-5)


def test_experimental_sources_make_iterators(tmp_path):
    path, experimental = str(tmp_path / "t.csv"), v1.data.experimental
    (tmp_path / "t.csv").write_text("a\n4\n")
    with tf.Graph().as_default(), v1.Session() as session:
        datasets = [
            experimental.CsvDataset(path, [tf.int32], header=True).batch(1),
            experimental.make_csv_dataset(path, 1),
            experimental.Counter(4).batch(1),
        ]
        found = session.run([each.make_one_shot_iterator().get_next() for each in datasets])
    assert [int(x[0]) for x in tf.nest.flatten(found)] == [4, 4, 4]


def test_a_checkpoint_is_written_by_the_session_that_is_passed(tmp_path):
    with tf.Graph().as_default() as graph:
        with graph.device("/cpu:0"):
            variable = v1.Variable(3.0)
        with graph.colocate_with(variable):
            assert tf.constant(1).device == variable.device != ""
        session = v1.Session()
        session.run(variable.initializer)
        path = v1.train.Checkpoint(v=variable).write(str(tmp_path / "ck"), session)
    assert tf.train.load_variable(path, "v/.ATTRIBUTES/VARIABLE_VALUE") == 3


def test_an_interval_counts_from_the_last_checkpoint_step(tmp_path):
    step = tf.Variable(12)
    options = {"step_counter": step, "checkpoint_interval": 5, "last_checkpoint_step": 10}
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(step=step), tmp_path, 1, **options)
    assert manager.save() is None
    step.assign(15)
    assert manager.save()
