import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def run_program(tmp_path):
    """Runs a module of `programs/` in a new interpreter, and returns what it prints."""

    def run(name, *arguments, **environment):
        root = str(Path(__file__).parents[2])
        done = subprocess.run(
            [sys.executable, "-m", f"tests.stress.programs.{name}", *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": root} | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
