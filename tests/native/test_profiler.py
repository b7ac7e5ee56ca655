"""The profiler tells what ran, and where."""

import json

import pytest

import headrace as tf
from tests.native.planning import normal


def test_a_profile_names_fused_ops_and_numpy_fallbacks(tmp_path):
    function = tf.function(lambda x: tf.math.cumulative_logsumexp(tf.exp(x * 2 + 1) @ x))
    x = tf.constant(normal(8, 8))
    for _ in range(2):
        function(x)
    with tf.profiler.Profile() as profile:
        for _ in range(3):
            function(x)
    function(x)
    found = {(op.op, op.where): op.calls for op in profile.ops}
    assert found["Mul+AddV2+Exp", "native"] == found["CumulativeLogsumexp", "numpy"] == 3
    assert "CumulativeLogsumexp" in profile.table()
    profile.write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == sum(found.values())
    assert all(0 <= event["ts"] < profile.seconds * 1e6 for event in events)


def test_the_interpreter_counts_each_op_once():
    function, x = tf.function(lambda x: x @ x), tf.constant(normal(8, 8))
    with tf.profiler.Profile() as profile:
        function(x)
    assert [(op.where, op.calls) for op in profile.ops] == [("native", 1)]


def test_tensorflow_s_interface_writes_to_a_log_folder(tmp_path):
    with tf.profiler.experimental.Profile(tmp_path):
        with tf.profiler.experimental.Trace("train", step_num=1):
            tf.function(lambda x: x @ x)(normal(4, 4))
        with pytest.raises(tf.errors.AlreadyExistsError):
            tf.profiler.experimental.start(tmp_path)
    (trace,) = tmp_path.glob("plugins/profile/*/*.trace.json")
    assert json.loads(trace.read_text())["traceEvents"][-1]["args"] == {"step_num": "1"}
    with pytest.raises(tf.errors.UnavailableError):
        tf.profiler.experimental.stop()
