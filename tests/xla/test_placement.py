"""Where things run and stay. Each test runs on a stand-in for a GPU, and on a real one if found."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import headrace as tf
from headrace._engine.core.devices import HOST_NAME
from headrace._engine.core.tensor import DeviceTensor
from tests.op_table.case import normal

X = normal(4, 3)


@pytest.fixture
def runs(monkeypatch):
    """The op types of each program that has run."""
    from headrace._engine.backends.xla import programs

    seen, real = [], programs._Program.run

    def run(self, *args):
        seen.append([node.type for node in self._function.nodes if node.type != "Const"])
        return real(self, *args)

    monkeypatch.setattr(programs._Program, "run", run)
    return seen


def test_eager_ops_run_in_their_scope_or_follow_their_inputs(gpu):
    with tf.device("GPU:0"):
        x, v = tf.constant(X), tf.Variable(X)
        wide = tf.cast(x, tf.int64) + 2**50
        with tf.device("CPU:0"):
            assert (x + v).device == HOST_NAME
        assert tf.zeros([2]).device == gpu
        assert tf.constant("text").device == HOST_NAME
    with tf.GradientTape() as tape:
        y = tf.reduce_sum(x * v)
    v.assign_sub(tape.gradient(y, v))
    assert [each.device for each in (x, v, y, wide)] == [gpu] * 4
    assert tf.ones(2).device == HOST_NAME
    np.testing.assert_array_equal(v.numpy(), X * 0)
    np.testing.assert_array_equal(wide, X.astype(np.int64) + 2**50)
    assert (len(x), x.shape, repr(x)) == (4, (4, 3), repr(tf.constant(X)))


def test_steps_move_nothing_between_host_and_device(gpu, monkeypatch, runs):
    import jax

    v, frozen = tf.Variable(X), tf.Variable(X)

    @tf.function(jit_compile=True)
    def step(x):
        v.assign_add(x * frozen)
        return x * 0.5

    x = step(step(tf.constant(X)))
    with monkeypatch.context() as patch, jax.transfer_guard("disallow"):
        patch.setattr(DeviceTensor, "_value", property(lambda self: pytest.fail("fetched")))
        patch.setattr(jax, "device_put", lambda *_, **__: pytest.fail("sent or copied"))
        x = step(step(x))
    assert (x.device, v.device, frozen.device, len(runs)) == (gpu, gpu, gpu, 4)
    np.testing.assert_allclose(v, X + X * X * 1.875, 1e-5, 1e-6)


def test_an_update_never_changes_what_was_read_before(gpu):
    v, copy = tf.Variable(X), tf.Variable(X)
    step = tf.function(lambda: v.assign(v * 2), jit_compile=True)
    returned = step()
    step()
    read = v.read_value()
    step()
    copy.assign(v)
    step()
    viewed = np.asarray(v.read_value(), copy=False)
    step()
    for power, value in enumerate([returned, read, copy, viewed, v], 1):
        np.testing.assert_array_equal(value, X * 2**power)


def test_threads_lose_no_update(gpu):
    with tf.device("GPU:0"):
        v = tf.Variable(tf.zeros(100))
    step = tf.function(lambda: v.assign_add(tf.ones(100), read_value=False))

    def work(device):
        for _ in range(50):
            with tf.device(device):
                step()

    threads = [threading.Thread(target=work, args=[name]) for name in ("GPU:0", "GPU:0", "CPU:0")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(v.numpy()) == {150}


def test_the_host_runs_only_what_cannot_compile(gpu, runs):
    @tf.function
    def function(x, rows):
        total = tf.constant(0.0)
        for row in rows:
            total += tf.reduce_sum(tf.tanh(row))
        with tf.device("CPU:0"):
            cosines = tf.cos(x)
        return tf.exp(tf.unique(tf.floor(x))[0]), tf.strings.as_string(total), cosines

    x, rows = tf.constant([1.2, 1.7, 2.1]), tf.data.Dataset.from_tensor_slices(X)
    expected = function(x, rows)
    with tf.device("GPU:0"):
        got = function(x, rows)
    assert [each.device for each in got] == [gpu, HOST_NAME, HOST_NAME]
    np.testing.assert_allclose(got[0], expected[0], 1e-5)
    assert float(got[1].numpy()) == pytest.approx(float(expected[1].numpy()), abs=1e-5)
    compiled = [op for run in runs for op in run]
    assert (
        compiled.count("Tanh") == 4 and {"Exp", "Floor"} <= set(compiled) and "Cos" not in compiled
    )


def test_a_computed_size_splits_the_program(gpu, runs):
    function = tf.function(lambda: tf.ones([tf.random.uniform([], 3, 4, tf.int32)]) + 1)
    with tf.device("GPU:0"):
        assert function().numpy().tolist() == [2, 2, 2]
    assert len(runs) == 2


def test_without_soft_placement_it_is_an_error(gpu):
    x = tf.constant([1.0, 1.0])
    with tf.device("GPU:0"):
        assert tf.unique(x)[0].device == HOST_NAME
    tf.config.set_soft_device_placement(False)
    with tf.device("GPU:0"):
        for function in (tf.unique, tf.function(tf.unique)):
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"Unique.*no XLA lowering"):
                function(x)
        with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
            tf.matmul(X, X)
    with pytest.raises(RuntimeError, match="no device"), tf.device("GPU:99"):
        pass


def test_a_function_asks_from_inside(gpu):
    @tf.function
    def placed(x):
        with tf.device("GPU:0"):
            return x + 1

    inner = tf.function(lambda x: x + 1, jit_compile=True)
    outer = tf.function(lambda x: inner(x) * 2)
    assert placed(X).device == outer(X).device == gpu
    with tf.GradientTape():
        assert placed(X).device == gpu
    with tf.device("CPU:0"):
        assert inner(X).device == HOST_NAME
    assert tf.function(lambda x: x + 1)(X).device == HOST_NAME
    tf.config.optimizer.set_jit(True)
    assert tf.config.optimizer.get_jit() == "autoclustering"
    assert tf.function(lambda x: x + 1)(X).device == gpu


def test_seeded_eager_draws_are_the_hosts(gpu):
    draws = []
    for device in ("CPU:0", "GPU:0"):
        tf.random.set_seed(3)
        with tf.device(device):
            draws.append([tf.random.uniform([3], seed=seed) for seed in (None, None, 1, 1)])
    tf.random.set_seed(None)
    assert draws[1][0].device == gpu
    np.testing.assert_array_equal(*draws)


def test_a_session(gpu, runs):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), tf.device("/gpu:0"):
        x, w = v1.placeholder(tf.float32, [None, 3]), v1.Variable(tf.zeros([3]))
        train = v1.train.GradientDescentOptimizer(0.25).minimize(tf.reduce_sum((x - w) ** 2))
        with v1.Session() as session:
            assert gpu in [device.name for device in session.list_devices()]
            session.run(w.initializer)
            for _ in range(2):
                session.run(train, {x: X[:1]})
            assert len(runs) == 3
            np.testing.assert_allclose(session.run(w), X[0] * 0.75, 1e-6)
        config = v1.ConfigProto(device_count={"GPU": 0})
        with pytest.raises(tf.errors.InvalidArgumentError, match="Cannot assign a device"):
            v1.Session(config=config).run(w.initializer)


def test_a_checkpoint_goes_through_the_host(gpu, tmp_path):
    with tf.device("GPU:0"):
        v = tf.Variable(X)
    checkpoint = tf.train.Checkpoint(v=v)
    path = checkpoint.save(tmp_path / "model")
    v.assign(X * 0)
    checkpoint.restore(path)
    np.testing.assert_array_equal(v, X)
    assert (v + 1).device == gpu


def test_products_have_full_precision_unless_allowed_less(gpu):
    experimental, function = tf.config.experimental, tf.function(tf.matmul, jit_compile=True)
    a = np.full((64, 64), 1 + 2**-16, np.float32)
    np.testing.assert_allclose(function(a, np.eye(64, dtype=np.float32)), a, 1e-7)
    assert not experimental.tensor_float_32_execution_enabled()
    assert "HIGHEST" in function.experimental_get_compiler_ir(a, a)("stablehlo")
    experimental.enable_tensor_float_32_execution(True)
    assert "HIGHEST" not in function.experimental_get_compiler_ir(a, a)("stablehlo")


def test_the_c_api_runs_an_op_on_the_device_that_it_names_or_fails(gpu):
    from headrace._capi import eager

    def execute(op_type, device):
        call, results = eager.TFE_NewOp(None, op_type), []
        call.inputs.append(tf.constant([1.0, 1.0]))
        eager.TFE_OpSetDevice(call, device)
        eager.TFE_Execute(call, results, [2])
        return eager.TFE_TensorHandleDeviceName(results[0])

    assert (execute("Neg", "GPU:0"), execute("Neg", None)) == (gpu, HOST_NAME)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Unique"):
        execute("Unique", "GPU:0")
    with pytest.raises(ValueError, match="no device"):
        execute("Neg", "GPU:99")


def test_configuration(gpu):
    config, experimental = tf.config, tf.config.experimental
    first = config.list_physical_devices("GPU")[0]
    assert first.name == "/physical_device:GPU:0" and tf.test.is_gpu_available()
    assert not tf.test.is_gpu_available(min_cuda_compute_capability=(999, 0))
    assert experimental.get_device_details(first)["device_name"]
    experimental.set_memory_growth(first, True)
    assert experimental.get_memory_growth(first)
    config.set_visible_devices([], "GPU")
    assert config.get_visible_devices("GPU") == config.list_logical_devices("GPU") == []
    config.set_visible_devices(first, "GPU")
    with pytest.warns(RuntimeWarning, match="not enforced"):
        config.set_logical_device_configuration(first, [config.LogicalDeviceConfiguration(100)] * 2)
    assert tf.test.gpu_device_name() == "/device:GPU:0"
    with tf.device(config.list_logical_devices("GPU")[1]):
        assert (tf.Variable(1.0) + 1).device.endswith("GPU:1")
    with pytest.raises(RuntimeError, match="after being initialized"):
        config.set_visible_devices([], "GPU")
    for ask in (experimental.get_memory_info, experimental.get_memory_usage):
        with pytest.raises(ValueError, match="not tracked"):
            ask("CPU:0")
    config.optimizer.set_experimental_options({"layout_optimizer": False})
    assert config.optimizer.get_experimental_options() == {"layout_optimizer": False}


def run_python(code, **variables):
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | variables
    command = [sys.executable, "-c", f"import sys, headrace as tf\n{code}"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert not result.stderr
    return result.stdout.split()


def test_a_program_that_asks_for_no_device_never_loads_jax():
    code = """
with tf.device("CPU:0"):
    tf.function(lambda x: x + tf.ones(2))(tf.Variable([1.0, 2.0]))
with tf.Graph().as_default():
    tf.compat.v1.Session().run(tf.ones(2) + 1)
print("jax" in sys.modules)
sys.modules["jax"] = None
try:
    tf.config.list_logical_devices("TPU")
except tf.errors.FailedPreconditionError as error:
    print("pip install '.[xla]'" in error.message)
"""
    assert run_python(code, HEADRACE_EMULATED_TPUS="2") == ["False", "True"]


def test_a_default_device_and_a_function_on_two():
    code = """
v = tf.Variable(1.0)
@tf.function
def towers(x):
    with tf.device("TPU:0"):
        y = v * x
    return y, v.assign_add(y)
print(*[x.device[-5:] for x in (v, tf.ones(2) * 2, *towers(3.0), v)], v.numpy())
"""
    settings = {"HEADRACE_EMULATED_TPUS": "2", "HEADRACE_DEFAULT_DEVICE": "TPU:1"}
    printed = run_python(code, XLA_FLAGS="", **settings)  # With the optimisations that users get.
    assert printed == ["TPU:1", "TPU:1", "TPU:0", "TPU:1", "TPU:1", "4.0"]
