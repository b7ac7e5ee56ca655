"""Starts the programs of this folder as workers on loopback."""

import contextlib
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from headrace._cli._launcher import _free_addresses

PROGRAMS = Path(__file__).parent / "programs"
PATIENCE = 300  # Only a hang takes this long.
ENVIRONMENT = os.environ | {"JAX_PLATFORMS": "cpu"}
ENVIRONMENT.pop("TF_CONFIG", None)
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


def command(*arguments):
    return [sys.executable, "-m", "headrace", "run", *map(str, arguments)]


def launch(workers, *arguments, **variables):
    """`headrace run --workers`, to its end."""
    line = command("--workers", workers, *arguments)
    return subprocess.run(line, env=ENVIRONMENT | variables, timeout=PATIENCE, **PIPES)


@contextlib.contextmanager
def by_hand(jobs, *arguments, absent=(), **variables):
    """The processes of a cluster that no launcher watches. `jobs` has each task's job."""
    cluster, tasks, processes = {}, [], []
    for job, address in zip(jobs, _free_addresses(len(jobs)), strict=True):
        tasks.append({"type": job, "index": len(cluster.setdefault(job, []))})
        cluster[job].append(address)
    try:
        for position, task in enumerate(tasks):
            own = variables | {"TF_CONFIG": json.dumps({"cluster": cluster, "task": task})}
            if position not in absent:
                processes.append(
                    subprocess.Popen(command(*arguments), env=ENVIRONMENT | own, **PIPES)
                )
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()
