"""Training in several processes."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.cluster.harness import ENVIRONMENT, PIPES, PROGRAMS, command, launch, needs

pytestmark = needs("jax")
CHECKS = re.findall(r"^def (check_\w+)", (PROGRAMS / "checks.py").read_text(), re.MULTILINE)


@pytest.mark.parametrize(("workers", "replicas"), [(2, 2), (3, 1)])
def test_every_check_passes_quietly_in_every_worker(workers, replicas, tmp_path):
    result = launch(workers, PROGRAMS / "checks.py", tmp_path, replicas)
    assert result.stderr == "" and result.returncode == 0
    expected = [f"[worker {index}] passed {name}" for index in range(workers) for name in CHECKS]
    assert sorted(result.stdout.splitlines()) == sorted(expected)


def test_a_run_whose_worker_was_killed_resumes_to_the_weights_of_one_device(tmp_path):
    program = PROGRAMS / "resume.py"
    alone = subprocess.run(command(program, tmp_path / "alone", -1), env=ENVIRONMENT, **PIPES)
    killed = launch(2, program, tmp_path / "cluster", 7)
    assert killed.returncode != 0 and killed.stdout == ""
    assert "headrace run: worker 1 was killed by SIGKILL." in killed.stderr
    assert re.search(r"\[worker 0\] .*UnavailableError: .*Restart all workers", killed.stderr)

    resumed = launch(2, program, tmp_path / "cluster", -1)
    assert resumed.returncode == 0, resumed.stderr
    chief, other = (json.loads(line.partition("] ")[2]) for line in resumed.stdout.splitlines())
    assert chief == other and chief["first"] == 6
    np.testing.assert_allclose(chief["weights"], json.loads(alone.stdout)["weights"], atol=1e-4)


@needs("keras")
def test_keras_fits_evaluates_and_predicts_as_on_one_device():
    result = launch(2, PROGRAMS / "keras_fit.py")
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("same") == 4


@needs("sklearn")
def test_the_example_learns(tmp_path):
    result = launch(2, Path(__file__).parents[2] / "examples" / "cluster_digits.py", tmp_path)
    assert result.returncode == 0, result.stderr
    assert float(re.findall(r"accuracy ([\d.]+)", result.stdout)[-1]) > 0.85
