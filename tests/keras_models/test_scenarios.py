"""Keras computes on headrace what it computes on TensorFlow."""

import pytest

import headrace as tf
from tests.keras_models import scenarios
from tests.keras_models.record import recorded

RECORDED = recorded()


def leaves(value, path=""):
    if not isinstance(value, (dict, list)):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in leaves(item, f"{path}/{key}").items()}


@pytest.mark.filterwarnings("ignore:::keras")  # It gives the same warnings on TensorFlow.
@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_matches_tensorflow(name, tmp_path):
    tolerance = 2e-2 if name.startswith("low_precision") else 2e-4
    expected = {
        path: pytest.approx(leaf, rel=tolerance, abs=1e-5) if isinstance(leaf, float) else leaf
        for path, leaf in leaves(RECORDED[name]).items()
    }
    assert leaves(scenarios.run(name, tf, tmp_path)) == expected
