"""`headrace run --workers N`: runs a program as each worker of a cluster on this machine."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import IO, Any

from headrace import _native

_LIFELINE = "HEADRACE_LAUNCHER_PIPE"
_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# After a failure the others get this long to notice and end, and as long again once told to.
_GRACE_SECONDS = 10
_output_lock = threading.Lock()


def follow_launcher() -> None:
    """In a worker, end with all child processes if the launcher vanishes, as when it is killed."""
    pipe = int(os.environ.pop(_LIFELINE))
    os.set_inheritable(pipe, False)

    def watch() -> None:
        os.read(pipe, 1)  # Nobody writes to it, so this returns when the launcher's end closes.
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, name="headrace-launcher", daemon=True).start()


def _free_addresses(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{probe.getsockname()[1]}" for probe in probes]


def _write(stream: Any, line: bytes) -> None:
    # If the reader has gone, the workers must still be drained and cleaned up.
    with _output_lock, contextlib.suppress(OSError):
        while line:
            line = line[os.write(stream.fileno(), line) :]


def _report(message: str) -> None:
    _write(sys.stderr, f"headrace run: {message}\n".encode())


def _relay(source: IO[bytes], target: Any, label: bytes) -> None:
    for line in source:
        _write(target, label + line.removesuffix(b"\n") + b"\n")


class _Worker:
    """A worker, in a process group of its own that also holds whatever it starts."""

    def __init__(
        self, index: int, command: Sequence[str], environment: dict[str, str], events: Any
    ) -> None:
        self.name = f"worker {index}" + " (the chief)" * (index == 0)
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[int(environment[_LIFELINE])],
            start_new_session=True,
        )
        self.has_ended = False
        label = f"[worker {index}] ".encode()
        pipes = (self.process.stdout, sys.stdout), (self.process.stderr, sys.stderr)
        self._relays = [
            threading.Thread(target=_relay, args=(*pipe, label), daemon=True) for pipe in pipes
        ]
        for thread in (*self._relays, threading.Thread(target=self._wait, args=(events,))):
            thread.start()

    def _wait(self, events: Any) -> None:
        self.process.wait()
        self.send(signal.SIGKILL)  # What it left behind.
        self.has_ended = True  # Its group's number may now be given to someone else.
        events.put(self)

    def send(self, number: int) -> None:
        """Signal the worker and its child processes."""
        if not self.has_ended:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)

    def drain(self, seconds: float) -> None:
        """Wait for its last lines. A process that left the group may hold the pipes open."""
        for relay in self._relays:
            relay.join(seconds)


def _fate(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def _supervise(workers: list[_Worker], events: Any) -> int:
    """Wait for all workers. The status is that of the first failure, as a shell would give it."""
    running, status, interrupts = list(workers), 0, 0
    deadline: float | None = None
    last_resorts = [signal.SIGTERM, signal.SIGKILL]
    while running:
        try:
            event = events.get(timeout=deadline and max(deadline - time.monotonic(), 0))
        except queue.Empty:
            number = last_resorts.pop(0)
            deadline = time.monotonic() + _GRACE_SECONDS if last_resorts else None
            for worker in running:
                _report(f"{worker.name} is still running: sending {number.name}.")
                worker.send(number)
            continue
        if isinstance(event, _Worker):
            running.remove(event)
            code = event.process.returncode
            if code and not interrupts:
                event.drain(1)
                _report(f"{event.name} {_fate(code)}.")
                if not status:
                    status = code if code > 0 else 128 - code
                    deadline = time.monotonic() + _GRACE_SECONDS
        else:
            # They may want to save a checkpoint, so only a second signal ends them by force.
            status, interrupts = status or 128 + event, interrupts + 1
            number = signal.Signals(event) if interrupts == 1 else signal.SIGKILL
            _report(f"sending {number.name} to the workers.")
            for worker in running:
                worker.send(number)
    return status


def launch(count: int, arguments: Sequence[str]) -> int:
    """Run `headrace run ARGUMENTS` as `count` workers on loopback, and return an exit status."""
    events: queue.SimpleQueue[Any] = queue.SimpleQueue()
    for number in _PASSED_ON:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, lambda received, frame: events.put(received))
    cluster = {"worker": _free_addresses(count)}
    lifeline, _ = os.pipe()
    shared = os.environ | {_LIFELINE: str(lifeline), "PYTHONUNBUFFERED": "1"}
    shared.setdefault("HEADRACE_THREADS", str(max(_native.thread_count() // count, 1)))
    command = [sys.executable, "-m", "headrace", "run", *arguments]
    workers = []
    try:
        for index in range(count):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            workers.append(_Worker(index, command, shared | {"TF_CONFIG": config}, events))
        return _supervise(workers, events)
    finally:
        for worker in workers:
            worker.send(signal.SIGKILL)
            worker.drain(_GRACE_SECONDS)
