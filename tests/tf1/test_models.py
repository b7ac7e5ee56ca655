"""Layers and recurrent networks restore TensorFlow 1.15's checkpoints and give its results."""

import json
from pathlib import Path

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.tf1.models import MODELS, observe

RECORDED = Path(__file__).parent / "recorded"


@pytest.mark.parametrize("name", MODELS)
def test_model_matches_tensorflow(name):
    expected = json.loads((RECORDED / f"{name}.json").read_text())
    actual = observe(tf, name, str(RECORDED / name), save=False)
    for key in ("variables", "trainable", "counts", "shapes", "names"):
        assert actual[key] == expected[key]
    for index, pair in enumerate(zip(actual["values"], expected["values"], strict=True)):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=2e-5, err_msg=f"value {index}")
