"""Whole TensorFlow 1 programs print what they print under TensorFlow 1.15."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
FLOAT = re.compile(r"-?\d+\.\d+(?:e-?\d+)?")


@pytest.mark.parametrize("program", sorted(HERE.glob("programs/*.py")), ids=lambda path: path.stem)
def test_program_prints_what_tensorflow_does(program, tmp_path):
    command = [sys.executable, "-m", "headrace", "run", "--tf1", program]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    texts = result.stdout, (HERE / "recorded" / f"{program.stem}.txt").read_text()
    assert FLOAT.sub("#", texts[0]).splitlines() == FLOAT.sub("#", texts[1]).splitlines()
    actual, expected = ([float(x) for x in FLOAT.findall(text)] for text in texts)
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4)
