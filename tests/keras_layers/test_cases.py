"""Keras's ops and layers give on headrace what they gave on TensorFlow. See `sweep.py`."""

import pytest

import headrace as tf
from tests.keras_layers import sweep

RECORDED = sweep.load(sweep.RECORDED)


@pytest.mark.filterwarnings("ignore:::keras")
@pytest.mark.parametrize("id", RECORDED)
def test_case(id):
    sweep.check(id, sweep.outcome(tf, tf.keras, id), RECORDED[id])


def test_recorded_cases_are_current():
    quick = {id for id, is_quick in sweep.cases().items() if is_quick}
    assert set(RECORDED) <= quick
    assert len(RECORDED) > 0.9 * len(quick)  # TensorFlow itself refuses a few.
