"""What the other workers see when one fails, with no launcher to step in."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from tests.cluster.harness import ENVIRONMENT, PATIENCE, PIPES, PROGRAMS, by_hand, command, needs

pytestmark = needs("jax")
FAILING = PROGRAMS / "failing.py"


def errors_of(process):
    output, complaints = process.communicate(timeout=PATIENCE)
    assert (process.returncode, complaints) == (0, "")
    return output.splitlines()


@pytest.mark.parametrize(
    ("jobs", "culprit", "way"),
    [(["chief", "worker", "worker"], 0, "SIGKILL"), (["worker", "worker"], 1, "exit")],
)
def test_the_others_survive_the_end_of_a_worker(jobs, culprit, way):
    with by_hand(jobs, FAILING, culprit, way) as processes:
        for process in processes[:culprit] + processes[culprit + 1 :]:
            assert [line.split()[0] for line in errors_of(process)] == ["UnavailableError"] * 2


def test_a_frozen_chief_is_noticed_by_its_heartbeats():
    limit = {"HEADRACE_HEARTBEAT_TIMEOUT": "4"}
    with by_hand(["worker", "worker"], FAILING, 0, "SIGSTOP", **limit) as (_, other):
        first, second = errors_of(other)
    assert first.startswith("UnavailableError") and "no heartbeat for 4 s" in first
    assert second.startswith("UnavailableError")


def test_a_timeout_ends_the_wait_and_the_late_worker_is_told(tmp_path):
    with by_hand(["worker", "worker"], FAILING, 1, "late", tmp_path / "go") as (chief, late):
        first = chief.stdout.readline()
        (tmp_path / "go").touch()
        assert first.startswith("DeadlineExceededError") and "within 0.5 s" in first
        assert errors_of(late)[-1].startswith("UnavailableError")


@pytest.mark.parametrize("absent", [0, 1])
def test_a_worker_that_never_starts(absent):
    limit = {"HEADRACE_CONNECT_TIMEOUT": "1"}
    with by_hand(["chief", "worker"], FAILING, 0, "exit", absent=[absent], **limit) as (process,):
        complaints = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert "UnavailableError: The 2 workers did not all reach 127.0.0.1" in complaints


def test_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        addresses = [f"127.0.0.1:{taken.getsockname()[1]}"] * 2
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": 0}}
        variables = ENVIRONMENT | {"TF_CONFIG": json.dumps(config)}
        result = subprocess.run(command(FAILING, 0, "exit"), env=variables, **PIPES)
    assert result.returncode == 1 and f"cannot listen on {addresses[0]}" in result.stderr


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads Linux's table of sockets")
def test_workers_use_only_their_own_address(tmp_path):
    program = tmp_path / "sockets.py"
    program.write_text("""
import contextlib, glob, os, tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
own = set()
for path in glob.glob("/proc/self/fd/*"):
    with contextlib.suppress(OSError):
        own.add(os.readlink(path))
rows = [line.split() for table in glob.glob("/proc/net/tcp*") for line in open(table)]
print(*[row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in own])
strategy.reduce("SUM", 1, None)
""")
    with by_hand(["chief", "worker"], program) as processes:
        for process in processes:
            (line,) = errors_of(process)
            assert {
                address.removeprefix("0000000000000000FFFF0000") for address in line.split()
            } == {"0100007F"}
