"""What the other workers see when one fails, with no launcher to step in."""

import json
import socket

import pytest

import headrace as tf
from tests.cluster.harness import PATIENCE, PROGRAMS, by_hand, needs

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


@pytest.fixture
def taken(monkeypatch):
    """An address that is in use, and that TF_CONFIG gives to this process as the chief."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        config = {"cluster": {"worker": [address] * 2}, "task": {"type": "worker", "index": 0}}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))
        yield address


def test_a_port_that_is_taken(taken):
    with pytest.raises(tf.errors.UnavailableError, match=f"cannot listen on {taken}"):
        tf.distribute.MultiWorkerMirroredStrategy()


def test_another_release_of_jax_is_refused(taken, monkeypatch):
    monkeypatch.setattr("jax.__version_info__", (0, 99, 0))
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"needs JAX 0\.10.*\[xla\]"):
        tf.distribute.MultiWorkerMirroredStrategy()
