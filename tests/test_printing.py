import sys

import headrace as tf


def test_print_runs_at_every_call(capsys):
    @tf.function
    def f(x):
        tf.print("100%s", {"x": x}, [1, x[0]], output_stream=sys.stdout, sep="|")
        tf.print(tf.constant("plain"), end="!")

    f(tf.range(10)), f(tf.range(10))
    captured = capsys.readouterr()
    assert captured.out == "100%s|{'x': [0 1 2 ... 7 8 9]}|[1, 0]\n" * 2
    assert captured.err == "plain!" * 2


def test_old_print_stops_after_first_n(capsys):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.Print(tf.constant(1), [tf.range(5)], "seen ", first_n=2)
        assert [session.run(x) for _ in range(5)] == [1] * 5
    assert capsys.readouterr().err == "seen [0 1 2...]\n" * 2


def test_placement_log_and_traceback_switches(capsys):
    tf.debugging.set_log_device_placement(True)
    try:
        assert tf.debugging.get_log_device_placement()
        tf.negative(1.0)
    finally:
        tf.debugging.set_log_device_placement(False)
    assert capsys.readouterr().err.startswith("Executing op Neg")
    tf.debugging.disable_traceback_filtering()
    assert not tf.debugging.is_traceback_filtering_enabled()
    tf.debugging.enable_traceback_filtering()
