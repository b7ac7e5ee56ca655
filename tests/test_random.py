"""What recorded draws cannot show: distributions, independence and saving state."""

import numpy as np
import pytest
from scipy import stats

import headrace as tf


@pytest.fixture(autouse=True)
def unseed():
    yield
    tf.random.set_seed(None)


def test_unseeded_draws_differ():
    traced = tf.function(lambda: tf.random.uniform([8]))
    fresh = tf.random.Generator.from_non_deterministic_state
    draws = [tf.random.uniform([8]), traced(), traced(), fresh().uniform([8]), fresh().uniform([8])]
    assert len({draw.numpy().tobytes() for draw in draws}) == len(draws)


def test_branches_and_bodies_of_one_function_never_repeat_each_other():
    tf.random.set_seed(11)

    @tf.function
    def noises(flag):
        def branch():
            return tf.cond(flag, lambda: tf.random.normal([4]), lambda: tf.zeros([4]))

        looped = tf.while_loop(
            lambda i, _: i < 1, lambda i, _: (i + 1, branch()), (0, tf.zeros([4]))
        )
        return branch(), branch(), looped[1], tf.random.normal([4])

    draws = [draw for _ in range(4) for draw in noises(tf.constant(True))]
    assert len({draw.numpy().tobytes() for draw in draws}) == len(draws)


def test_ops_with_equal_seeds_are_not_merged_or_folded():
    function = tf.function(lambda: tf.random.uniform([3], seed=1) + tf.random.uniform([3], seed=1))
    assert len({function().numpy().tobytes() for _ in range(6)}) == 6


def test_a_generator_advances_inside_a_function():
    eager, traced = (tf.random.Generator.from_seed(3) for _ in range(2))
    draw = tf.function(lambda: traced.normal([5]))
    for _ in range(6):
        np.testing.assert_array_equal(draw(), eager.normal([5]))


@pytest.mark.parametrize(
    ("low", "high"), [(-2, 2), (-0.1, 0.3), (1, np.inf), (-np.inf, -6), (3, 3.2), (-np.inf, 0.2)]
)
def test_bounded_normals_have_their_distribution(low, high):
    bounds = 1 + 2.0 * low, 1 + 2.0 * high
    stateless = tf.random.stateless_parameterized_truncated_normal(
        [2000], [1, 2], 1.0, 2.0, *bounds
    )
    stateful = tf.raw_ops.ParameterizedTruncatedNormal(
        shape=[1, 2000], means=[1.0], stdevs=2.0, minvals=bounds[0], maxvals=bounds[1], seed=5
    )
    for draws in (stateless, stateful[0]):
        assert stats.kstest(draws.numpy(), stats.truncnorm(low, high, 1, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("given", [(0.5, 2.0, -1.0, 3.0), (0.0, 1.0, 2.0, 4.0)])
def test_bounded_normals_keep_their_quantile_under_gradients(given):
    points = [tf.constant(value, tf.float64) for value in given]
    with tf.GradientTape() as tape:
        tape.watch(points)
        draws = tf.random.stateless_parameterized_truncated_normal([4], [1, 2], *points)

    def distribution(mean, scale, low, high):
        return stats.truncnorm((low - mean) / scale, (high - mean) / scale, mean, scale)

    quantiles = distribution(*given).cdf(draws.numpy())
    expected = [
        (distribution(*(given + step)).ppf(quantiles) - draws.numpy()).sum() / 1e-6
        for step in np.eye(4) * 1e-6
    ]
    np.testing.assert_allclose(tape.gradient(draws, points), expected, atol=1e-4)


def test_threefry_is_refused():
    with pytest.raises(tf.errors.UnimplementedError, match="Philox"):
        tf.random.stateless_uniform([2], [1, 2], alg="threefry")
