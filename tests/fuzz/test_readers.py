"""The first cases of `make fuzz`."""

import subprocess
import sys
from pathlib import Path


def test_damaged_files_give_only_clear_errors():
    command = [sys.executable, "-m", "tests.fuzz", "--cases", "35"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("0 faults")
