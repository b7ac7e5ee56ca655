"""The thread pool, and the settings of the native module."""

import concurrent.futures
import os
import subprocess
import sys

import numpy as np
import pytest

from headrace import _native
from tests.native.harness import native_plan, native_settings
from tests.native.planning import normal

A, B = normal(256, 128), normal(128, 256, seed=1)


def product(plan):
    return plan.run([A, B])[0]


@pytest.mark.parametrize("threads", [2, 5])
def test_many_callers_share_the_pool_and_one_plan(threads):
    with native_settings(threads=threads):
        plan = native_plan("MatMul", A, B)
        expected = product(plan)
        with concurrent.futures.ThreadPoolExecutor(3) as callers:
            results = list(callers.map(product, [plan] * 60))
    assert all(np.array_equal(result, expected) for result in results)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_a_pool_of_its_own():
    with native_settings(threads=2):
        plan = native_plan("MatMul", A, B)
        expected = product(plan)
        child = os.fork()
        if not child:
            os._exit(0 if np.array_equal(product(plan), expected) else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_the_environment_chooses_threads_and_instruction_set():
    code = "from headrace import _native as n; print(n.thread_count(), n.instruction_set())"
    env = os.environ | {"HEADRACE_THREADS": "3", "HEADRACE_ISA": "baseline"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env) == b"3 baseline\n"


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="baseline"):
        _native.use_instruction_set("mmx")


def test_a_plan_declines_arrays_that_do_not_fit():
    plan = native_plan("MatMul", A, B)
    for arrays in ([A], [A, A], [A, B.astype(np.float64)], [A, None]):
        assert plan.run(arrays) is None


def test_flushing_denormals_ends_with_the_plan():
    product(native_plan("MatMul", A, B))
    assert np.float32(1e-38) / np.float32(100) > 0


def test_python_exits_cleanly_while_daemon_threads_run_plans():
    code = """if True:
        import threading
        import headrace as tf

        v, ran = tf.Variable(tf.zeros([200, 200])), threading.Semaphore(0)
        step = tf.function(lambda: v.assign_add(v @ v), autograph=False)
        step()

        def train():
            while True:
                step()
                ran.release()

        for _ in range(3):
            threading.Thread(target=train, daemon=True).start()
        for _ in range(30):
            ran.acquire()
    """
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (finished.returncode, finished.stderr) == (0, b"")
