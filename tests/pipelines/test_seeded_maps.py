"""Seeded random ops in datasets. The numbers are those of TensorFlow 2.22."""

import time

import pytest

import headrace as tf

Dataset = tf.data.Dataset
DRAWS = [66, 81, 29, 3]


@pytest.fixture(autouse=True)
def global_seed():
    tf.random.set_seed(1)
    yield
    tf.random.set_seed(None)


def draw(*element):
    return tf.random.uniform([], 0, 100, tf.int32, seed=5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.range(4).map(draw),
        lambda: Dataset.range(2).map(draw, 2).repeat(2),
        lambda: Dataset.range(2).flat_map(lambda _: Dataset.range(2).map(draw)),
        lambda: Dataset.range(4).flat_map(lambda _: Dataset.from_tensors(draw())),
    ],
)
def test_each_iterator_starts_the_stream_again(make):
    dataset = make()
    assert [(int(a), int(b)) for a, b in zip(dataset, dataset, strict=True)] == [
        (n, n) for n in DRAWS
    ]


def test_each_use_of_a_stage_has_its_own_stream():
    dataset = Dataset.range(2).map(draw)
    assert list(dataset.concatenate(dataset).as_numpy_iterator()) == DRAWS[:2] * 2
    assert [int(dataset.reduce(0, lambda a, x: 100 * a + x)) for _ in range(2)] == [6681] * 2


def test_a_parallel_map_draws_in_order_when_later_calls_are_quicker():
    def late_draw(index):
        tf.numpy_function(lambda i: time.sleep(0.02 * (3 - i)), [index], [])
        return draw()

    dataset = Dataset.range(4).map(late_draw, 4)
    assert [list(dataset.as_numpy_iterator()) for _ in range(2)] == [DRAWS] * 2
