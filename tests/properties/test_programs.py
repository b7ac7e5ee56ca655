"""Properties of seeded random programs. HEADRACE_TEST_SEEDS=100:400 tries other seeds."""

import contextlib
import os

import numpy as np
import pytest

import headrace as tf
from headrace import _native
from tests.compiler.running import step_through
from tests.native.harness import native_settings
from tests.properties.comparing import Expected
from tests.properties.generator import generate
from tests.properties.programs import Instance, weighted_sum


def seeds(count):
    chosen = os.environ.get("HEADRACE_TEST_SEEDS", f"0:{count}")
    return pytest.mark.parametrize("seed", range(*map(int, chosen.split(":"))))


@contextlib.contextmanager
def random_instance(seed, length, gradients=True, **options):
    program = generate(tf, seed, length, **options)
    try:
        yield Instance(tf, program, gradients)
    except Exception as error:
        error.add_note(str(program))
        raise
    finally:
        tf.random.set_seed(None)


def on_arrays(instance, run):
    """Makes a callable from tensors to results of `run`, which takes a core function and arrays."""
    traced = instance.traced
    captured = [tensor._value for tensor in traced.function.graph.external_captures]

    def call(*inputs):
        results = run(traced.function, [x._value for x in inputs] + captured)
        return tf.nest.pack_sequence_as(traced.structured_outputs, list(results))

    return call


@seeds(36)
def test_kernels_eager_mode_interpreter_and_plans_agree(seed):
    with random_instance(seed, 14) as instance:
        expected = Expected(tf, instance)
        for name, tensor in instance.traced.structured_outputs.items():
            assert tensor.shape.is_compatible_with(expected.results[name].shape), name
        expected.check("NumPy kernels", instance.observe(on_arrays(instance, step_through)))
        for call in range(3):  # The first is interpreted, and the later ones planned.
            results = instance.observe(instance.traced)
            expected.check(f"call {call}", results)
        with native_settings(threads=1):
            np.testing.assert_equal(instance.observe(instance.traced), results)
        if instance.program.resized:
            resized = Expected(tf, instance, resized=True)
            resized.check("other sizes", instance.observe(instance.traced, resized.arrays))
        sets = _native.instruction_sets()
        with native_settings(sets[seed % len(sets)]):
            other = Instance(tf, instance.program)
            for _ in range(2):
                expected.check(_native.instruction_set(), other.observe(other.traced))


@seeds(8)
def test_xla_agrees(seed, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("HEADRACE_CPU_BACKEND", "xla")
    with random_instance(seed, 8, without=["sized"]) as instance:
        compiled = tf.function(lambda *x: instance(*x), autograph=False, jit_compile=True)
        Expected(tf, instance).check("XLA", instance.observe(compiled))


@seeds(30)
def test_gradients_match_finite_differences(seed):
    with random_instance(seed, 10, smooth=True) as instance:
        gradients = instance.observe(instance.traced if seed % 2 else None)
        plain, rng = Instance(tf, instance.program, gradients=False), np.random.default_rng(seed)
        start = {each.name: each.array() for each in instance.program.arguments}
        way = {k: rng.standard_normal(x.shape) for k, x in start.items() if f"d {k}" in gradients}

        def loss(step):
            point = start | {name: start[name] + step * way[name] for name in way}
            plain.initial = {name: point[name] for name in plain.variables}
            results = plain.observe(arrays=[point[each.name] for each in plain.inputs])
            return float(weighted_sum(tf, results))

        slope = sum(np.sum(gradients[f"d {name}"] * way[name]) for name in way)
        # A long step may cross a kink, and a short one is lost in rounding.
        estimates = ((loss(step) - loss(-step)) / (2 * step) for step in (1e-6, 1e-7, 1e-8))
        assert any(each == pytest.approx(slope, rel=1e-5, abs=1e-5) for each in estimates)


@seeds(10)
def test_a_saved_model_changes_nothing(seed, tmp_path):
    with random_instance(seed, 10) as instance:
        expected, model = Expected(tf, instance), tf.Module()
        model.weights = instance.variables
        model.call = tf.function(lambda *x: instance(*x), instance.specs(), autograph=False)
        model.forward = tf.function(instance.forward, instance.specs(), autograph=False)
        tf.saved_model.save(model, str(tmp_path))
        loaded = tf.saved_model.load(str(tmp_path))
        weights = dict(loaded.weights)
        for name, variable in instance.variables.items():
            np.testing.assert_array_equal(weights[name].numpy(), variable.numpy(), strict=True)
        expected.check("saved gradients", instance.observe(loaded.call, variables=weights))

        instance.variables = weights
        instance.forward = loaded.forward
        expected.check("gradients of the loaded function", instance.observe())


@seeds(10)
def test_a_graph_def_and_a_checkpoint_change_nothing(seed, tmp_path):
    v1, prefix = tf.compat.v1, str(tmp_path / "model")
    with random_instance(seed, 10) as eager:
        expected = Expected(tf, eager)
        feeds = {
            f"{x.name}:0": array for x, array in zip(eager.inputs, eager.arrays(), strict=True)
        }
        with tf.Graph().as_default() as graph, v1.Session() as session:
            tf.random.set_seed(1)
            inputs = [v1.placeholder(x.dtype, x.static_shape, x.name) for x in eager.inputs]
            instance = Instance(tf, eager.program)
            tf.Variable(0)  # A Saver needs one.
            # A function keeps the order of reads and updates.
            results = tf.function(lambda *x: instance(*x), autograph=False)(*inputs)
            fetches = {name: tensor.name for name, tensor in results.items()}
            state = {k: x.read_value().name for k, x in instance.variables.items() if k[0] == "s"}
            saver = v1.train.Saver()
            session.run(v1.global_variables_initializer())
            saver.save(session, prefix, write_meta_graph=False)
            serialized = graph.as_graph_def().SerializeToString()
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(v1.GraphDef.FromString(serialized), name="")
            names = saver.as_saver_def()
            session.run(names.restore_op_name, {names.filename_tensor_name: prefix})
            results = session.run(fetches, feeds)
            results |= session.run(state)
        expected.check("imported", {name: np.asarray(x) for name, x in results.items()})
