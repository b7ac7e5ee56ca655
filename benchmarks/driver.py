"""Runs a benchmark script on headrace and on TensorFlow, each set-up in a process of its own."""

import argparse
import json
import os
import subprocess
import sys

import numpy as np

PEER_SETUPS = {
    "default": ({}, False),
    "oneDNN": ({"TF_ENABLE_ONEDNN_OPTS": "1"}, False),
    "XLA": ({}, True),
}


def new_parser(description: str) -> argparse.ArgumentParser:
    """The common options. `--measure MODULE` asks the script for one JSON line a row."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--peer")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    parser.add_argument("--xla", action="store_true", help=argparse.SUPPRESS)
    return parser


def setups_for(peer: str | None, ours: bool = True) -> dict[str, tuple]:
    """By label: the interpreter, the module, the environment, and whether to use XLA."""
    setups = {"headrace": (sys.executable, "headrace", {}, False)} if ours else {}
    if peer:
        setups |= {label: (peer, "tensorflow", *rest) for label, rest in PEER_SETUPS.items()}
    return setups


def _run(script: str, setup: tuple, names: list[str]) -> list[dict]:
    python, module, env, xla = setup
    command = [python, script, "--measure", module, *(["--xla"] if xla else []), *names]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    if done.returncode:
        print(f"{module} failed: {done.stderr.strip()[-1000:]}")
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def best_rows(script: str, setups: dict[str, tuple], names: list[str], rounds: int) -> dict:
    """The quickest round, by name and then by set-up. A set-up that failed is missing."""
    best: dict[str, dict[str, dict]] = {name: {} for name in names}
    for _ in range(rounds):
        for label, setup in setups.items():
            for row in _run(script, setup, names):
                rows = best[row["name"]]
                rows[label] = min(row, rows.get(label, row), key=lambda r: r["median"])
    return best


def timings(rows: dict[str, dict]) -> list[str]:
    """One cell a set-up: the median call and the first, in milliseconds."""
    return [f"{k} {r['median'] * 1e3:.4g} ({r['first'] * 1e3:.0f})" for k, r in rows.items()]


def agrees(ours: dict, theirs: dict) -> bool:
    got, want = np.array(ours["sample"]), np.array(theirs["sample"])
    scale = np.abs(want).max()
    if got.shape != want.shape or not np.allclose(got, want, 2e-3, 2e-3 * scale):
        return False
    # A loss moves little in five steps, so compare its movement too.
    return bool(np.allclose(got[-1] - got[0], want[-1] - want[0], 0.05, 1e-4 * scale))
