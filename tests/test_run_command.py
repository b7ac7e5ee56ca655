import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def run(tmp_path):
    def launch(source, *flags, target="program.py", command=("-m", "headrace", "run")):
        (tmp_path / "program.py").write_text(textwrap.dedent(source))
        words = [sys.executable, *command, *flags, *target.split()]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return launch


@pytest.mark.parametrize("target", ["program.py --tf1 x", "-m program --tf1 x"])
def test_a_program_gets_headrace_and_its_own_arguments(run, target):
    done = run(
        """
        import sys
        import tensorflow as tf, tensorflow.compat.v1 as v1, headrace
        from tensorflow.python.ops import math_ops
        from tensorflow.core.framework import graph_pb2
        assert tf is headrace and graph_pb2.GraphDef is v1.GraphDef
        print(__name__, sys.argv[1:], math_ops.add(1, 2).numpy())
        sys.exit(3)
        """,
        target=target,
    )
    assert (done.returncode, done.stdout, done.stderr) == (3, "__main__ ['--tf1', 'x'] 3\n", "")


def test_child_processes_get_headrace(run):
    done = run("""
        import multiprocessing, subprocess, sys
        import tensorflow as tf

        def work(x):
            return tf.__name__, float(tf.square(x))

        if __name__ == "__main__":
            subprocess.run([sys.executable, "-c", "import tensorflow.nn as nn; print(nn.__name__)"])
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(work, [3.0]))
    """)
    assert done.stdout == "headrace.nn\n('headrace', 9.0)\n"


def test_tf1_scripts_run_with_their_flags(run):
    done = run(
        """
        import tensorflow as tf
        tf.app.flags.DEFINE_integer("rows", 1, "Rows")

        def main(_):
            x = tf.placeholder(tf.float32, [None, tf.app.flags.FLAGS.rows])
            print(tf.__version__, x.shape, x.shape[1].value, tf.Session().run(-x, {x: [[1, 2]]}))

        tf.app.run()
        """,
        "--tf1",
        target="program.py --rows=2",
    )
    assert done.stdout == "1.15.5 (?, 2) 2 [[-1. -2.]]\n"


def test_a_traceback_shows_only_the_users_frames(run):
    done = run("import tensorflow as tf\ntf.function(lambda: tf.ones(2) + tf.ones(3))()")
    assert done.stderr.count("File ") == done.stderr.count('program.py", line 2') == 2
    assert "(2,) and (3,)" in done.stderr


def test_importing_is_light_and_leaves_the_name_alone(run):
    done = run(
        """
        import sys, headrace as tf
        tf.ones(2) + 1
        heavy = {"tensorflow", "ml_dtypes", "google.protobuf", "scipy", "absl", "rich"}
        print(heavy & set(sys.modules))
        tf.alias_tensorflow()
        import tensorflow
        print(tensorflow is tf)
        """,
        command=(),
    )
    assert (done.stdout, done.stderr) == ("set()\nTrue\n", "")


def test_a_missing_script_is_reported(run):
    done = run("", target="absent.py")
    assert done.returncode == 2 and "cannot open 'absent.py'" in done.stderr


def test_every_private_path_leads_somewhere():
    from headrace import _alias
    from headrace._alias.table import PRIVATE_PATHS

    for row in PRIVATE_PATHS.values():
        assert all(_alias._load(entry.rpartition("=")[2]) is not None for entry in row)
