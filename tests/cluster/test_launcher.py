"""`headrace run --workers`, on programs that form no cluster and so need no JAX."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from tests.cluster.harness import ENVIRONMENT, PATIENCE, PIPES, command, launch

START = (
    "import json, os, signal, subprocess, sys, time\nconfig = json.loads(os.environ['TF_CONFIG'])\n"
)
# It and its child hold a pipe open, which the test reads to its end to see that both have gone.
HOLDER = """
held = open(sys.argv[1], "w")
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], stdout=held)
"""


@pytest.fixture
def program(tmp_path):
    def write(text):
        (tmp_path / "program.py").write_text(START + text)
        return tmp_path / "program.py"

    return write


@contextlib.contextmanager
def leaving_nothing(program, text, *, line=None):
    """A launcher whose two workers are ready. Afterwards, all that it started must be gone."""
    path = program(HOLDER + text)
    os.mkfifo(pipe := path.with_name("pipe"))
    with subprocess.Popen(
        [*(line or command("--workers", 2)), path, pipe],
        env=ENVIRONMENT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **PIPES,
    ) as launcher:
        try:
            with open(pipe) as held:
                assert all("ready" in launcher.stdout.readline() for _ in range(2))
                yield launcher
                assert held.read() == ""
        finally:
            launcher.kill()


def test_each_worker_gets_its_place_and_a_label(program):
    path = program("print(json.dumps([config, sys.argv[1:]])); sys.stderr.write('no newline')")
    result = launch(3, path, "--workers", "7")
    assert result.returncode == 0
    assert sorted(result.stderr.splitlines()) == [f"[worker {i}] no newline" for i in range(3)]
    lines = sorted(result.stdout.splitlines())
    for index, line in enumerate(lines):
        config, arguments = json.loads(line.removeprefix(f"[worker {index}] "))
        assert config["task"] == {"type": "worker", "index": index}
        assert arguments == ["--workers", "7"]
    addresses = set(config["cluster"]["worker"])
    assert len(lines) == len(addresses) == 3 and all(a.startswith("127.0.0.1:") for a in addresses)


def test_other_options_reach_the_workers(program):
    path = program("import tensorflow as tf; print(tf.__version__)")
    line = command("--tf1", "--workers=1", "-m", "program")
    assert subprocess.run(line, cwd=path.parent, **PIPES).stdout.startswith("[worker 0] 1.15")


@pytest.mark.parametrize("count", ["0", "-1", "two"])
def test_a_bad_count_is_refused(program, count):
    result = launch(count, program(""))
    assert result.returncode == 2 and "--workers" in result.stderr.splitlines()[-1]


def test_a_dead_chief_is_reported_and_a_stubborn_worker_is_ended(program):
    text = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("ready")
while config["task"]["index"] or not os.path.exists(sys.argv[1] + ".go"):
    time.sleep(0.05)
sys.exit(3)
"""
    impatient = (
        "import sys; from headrace._cli import _launcher as l; l._GRACE_SECONDS = 0.2;"
        "sys.exit(l.launch(2, sys.argv[1:]))"
    )
    with leaving_nothing(program, text, line=[sys.executable, "-c", impatient]) as launcher:
        launcher.args[-1].with_suffix(".go").touch()
        complaints = launcher.communicate(timeout=PATIENCE)[1]
    assert launcher.returncode == 3
    assert complaints.splitlines() == [
        "headrace run: worker 0 (the chief) exited with status 3.",
        "headrace run: worker 1 is still running: sending SIGTERM.",
        "headrace run: worker 1 is still running: sending SIGKILL.",
        "headrace run: worker 1 was killed by SIGKILL.",
    ]


def test_ctrl_c_is_passed_on_and_a_second_one_kills(program):
    text = "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'saving\\n'))\n"
    with leaving_nothing(program, text + "print('ready'); time.sleep(600)") as launcher:
        launcher.send_signal(signal.SIGINT)
        assert all("saving" in launcher.stdout.readline() for _ in range(2))
        launcher.send_signal(signal.SIGINT)
        assert launcher.wait(PATIENCE) == 130


def test_workers_end_with_a_launcher_that_is_killed(program):
    with leaving_nothing(program, "print('ready'); time.sleep(600)") as launcher:
        launcher.kill()
        assert launcher.wait(PATIENCE) == -signal.SIGKILL
