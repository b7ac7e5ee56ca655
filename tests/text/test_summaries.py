import io
import threading

import numpy as np
import pytest
from PIL import Image

import headrace as tf

v1 = tf.compat.v1


def logged(folder):
    (path,) = folder.glob("events.out.tfevents.*")
    return [
        (
            event.step,
            value.tag,
            value.metadata.plugin_data.plugin_name,
            tf.make_ndarray(value.tensor),
        )
        for event in v1.train.summary_iterator(path)
        for value in event.summary.value
    ]


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "traced"])
def test_each_dashboard(tmp_path, wrap):
    def log(step):
        with tf.name_scope("train"):
            tf.summary.scalar("top 1", 2, step, "about")
        tf.summary.text("note", "<b>é</b>", step)
        tf.summary.histogram("spread", [[0, 1], [1, 4]], step, 2)
        tf.summary.histogram("same", [3.0, 3.0], step, 2)
        tf.summary.histogram("empty", [], step, 1)
        tf.summary.audio("sound", np.zeros((4, 5, 1)), 8000, step, 2)
        tf.summary.image("picture", [[[[0.0], [0.5], [2.0]]]], step)

    with tf.summary.create_file_writer(tmp_path).as_default():
        wrap(log)(tf.constant(7))
    steps, tags, plugins, values = zip(*logged(tmp_path), strict=True)
    assert set(steps) == {7} and tags[0] == "train/top 1"
    assert plugins == ("scalars", "text", *["histograms"] * 3, "audio", "images")
    assert (values[0].dtype, values[1].item()) == (np.float32, "<b>é</b>".encode())
    assert [x.tolist() for x in values[2:5]] == [
        [[0, 2, 3], [2, 4, 1]],
        [[3, 3, 0], [3, 3, 2]],
        [[0, 0, 0]],
    ]
    assert values[5].shape == (2, 2) and tf.audio.decode_wav(values[5][0, 0]).audio.shape == (5, 1)
    assert values[6][:2].tolist() == [b"3", b"1"]
    assert np.asarray(Image.open(io.BytesIO(values[6][2]))).tolist() == [[0, 127, 255]]


def test_steps_conditions_and_threads(tmp_path):
    writer, step = tf.summary.create_file_writer(tmp_path), tf.Variable(0, dtype=tf.int64)

    @tf.function
    def train():
        with tf.summary.record_if(lambda: step % 2 == 1):
            written = tf.summary.scalar("a", step)
        step.assign_add(1)
        return written

    with writer.as_default():
        with pytest.raises(ValueError, match="No step set"):
            tf.summary.scalar("a", 1)
        tf.summary.experimental.set_step(step)
        assert [bool(train()) for _ in range(8)] == [False, True] * 4
        thread = threading.Thread(target=tf.summary.scalar, args=("elsewhere", 1, 0))
        thread.start()
        thread.join()
        assert tf.summary.experimental.get_step() is step
        tf.summary.experimental.set_step(None)
    with tf.summary.create_noop_writer().as_default():
        assert not tf.summary.scalar("nowhere", 1, 0)
    writer.close()
    assert [(at, value) for at, _, _, value in logged(tmp_path)] == [(n, n) for n in (1, 3, 5, 7)]
    with pytest.raises(RuntimeError, match="closed"):
        writer.set_as_default()


def test_old_functions_log_through_a_default_writer(tmp_path):
    assert v1.Summary.FromString(v1.summary.scalar("a", 1.0).numpy()).value[0].tag == "a"
    with tf.summary.create_file_writer(tmp_path).as_default(step=2):
        v1.summary.scalar("a", 3.0)
        v1.summary.audio("b", tf.zeros([1, 4]), 8000)
    assert [row[:3] for row in logged(tmp_path)] == [(2, "a", "scalars"), (2, "b", "audio")]


def test_only_the_first_replica_logs(tmp_path):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with tf.summary.create_file_writer(tmp_path).as_default(step=1):
        strategy.run(lambda: tf.summary.scalar("a", 2))
    assert logged(tmp_path) == [(1, "a", "scalars", 2)]


def test_new_summaries_in_a_session(tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        with tf.summary.create_file_writer(tmp_path).as_default():
            tf.summary.scalar("a", 1.5, 3)
            v1.summary.initialize(graph)
        assert session.run(v1.summary.all_v2_summary_ops()) == [True]
    assert logged(tmp_path) == [(3, "a", "scalars", 1.5)]


def test_an_iterator_follows_a_growing_file(tmp_path):
    with tf.Graph().as_default():
        writer = v1.summary.FileWriterCache.get(tmp_path)
    events = v1.train.summary_iterator(next(tmp_path.iterdir()))
    assert [event.WhichOneof("what") for event in events] == ["file_version", "graph_def"]
    writer.add_event(v1.Event(step=4))
    v1.summary.FileWriterCache.clear()
    assert [event.step for event in events] == [4]
    with pytest.warns(UserWarning, match="closed"):
        writer.add_summary(b"")
    writer.reopen()
    assert len(list(tmp_path.iterdir())) == 2


def test_traces_log_the_graphs_of_called_functions(tmp_path):
    double = tf.function(lambda x: tf.multiply(x, 2, name="doubled"))
    with tf.summary.create_file_writer(tmp_path).as_default():
        for step in range(2):
            tf.summary.trace_on()
            assert double(tf.constant(2)) == 4
            tf.summary.trace_export("call", step)
        tf.summary.trace_on()
        tf.summary.trace_off()
        with pytest.raises(ValueError, match="trace_on"):
            tf.summary.trace_export("none", 0)
    runs = [v1.RunMetadata.FromString(data.item()) for *_, data in logged(tmp_path)]
    graphs = [each.pre_optimization_graph for run in runs for each in run.function_graphs]
    assert ["doubled" in [node.name for node in graph.node] for graph in graphs] == [True, True]
