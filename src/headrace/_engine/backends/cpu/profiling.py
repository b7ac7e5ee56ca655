"""Collects the time of each op, from native plans and from the interpreter."""

from __future__ import annotations

import dataclasses
import json
import os
import threading
import time
from typing import Any, NamedTuple

from headrace import _native
from headrace._engine.backends.cpu.observing import observers
from headrace._engine.backends.cpu.single_op import op_label
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs

_MAX_EVENTS = 1_000_000  # Totals go on beyond this; only the trace is cut short.


class _Event(NamedTuple):
    op: str
    where: str
    start: int
    nanoseconds: int
    thread: int
    about: Operation | dict[str, str] | None


@dataclasses.dataclass
class OpTime:
    """All runs of one op, or of one set of fused ops, in one way."""

    op: str
    where: str  # "native" or "numpy".
    calls: int = 0
    seconds: float = 0.0


class Profile:
    """Times every op that runs, in any thread, inside a `with` block."""

    _open: Profile | None = None

    def __init__(self) -> None:
        self._totals: dict[tuple[str, str], OpTime] = {}
        self._events: list[_Event] = []
        self._last_plan_start: dict[int, int] = {}  # By thread.
        self._start = self._end = 0

    def __enter__(self) -> Profile:
        if Profile._open is not None:
            raise RuntimeError("Another profile is already open.")
        Profile._open = self
        _native.set_profile_hook(self._plan_ran)
        observers.append(self._op_ran)
        self._start = time.monotonic_ns()
        return self

    def __exit__(self, *exception: object) -> None:
        self._end = time.monotonic_ns()
        observers.remove(self._op_ran)
        _native.set_profile_hook(None)
        Profile._open = None

    def _add(
        self, op: str, where: str, start: int, nanoseconds: int, calls: int, node: Operation | None
    ) -> None:
        total = self._totals.setdefault((op, where), OpTime(op, where))
        total.calls += calls
        total.seconds += nanoseconds / 1e9
        if len(self._events) < _MAX_EVENTS:
            self._events.append(_Event(op, where, start, nanoseconds, threading.get_ident(), node))

    def _plan_ran(
        self, plan: _native.Plan, start: int, nanoseconds: list[int], counts: list[int]
    ) -> None:
        self._last_plan_start[threading.get_ident()] = start
        if isinstance(plan.source, str):
            self._add(plan.source, "native", start, sum(nanoseconds), 1, None)
            return
        by_owner: dict[int, list[Any]] = {}
        for instruction, taken, count in zip(
            plan.source.instructions, nanoseconds, counts, strict=True
        ):
            if count:
                entry = by_owner.setdefault(id(instruction.owner), [instruction.owner, 0, 0])
                entry[1:] = entry[1] + taken, max(entry[2], count)
        # Ops are laid end to end, so all the iterations of an op in a loop make one event.
        for owner, taken, count in by_owner.values():
            node = getattr(owner, "node", None)
            label = op_label(node.definition, node.attrs) if node else str(owner)
            self._add(label, "native", start, taken, count, node)
            start += taken

    def _op_ran(self, op: OpDef, attrs: Attrs, node: Operation | None, start: int) -> None:
        taken = time.monotonic_ns() - start
        ran_natively = self._last_plan_start.get(threading.get_ident(), 0) >= start
        calls_functions = any("func" in attr.kind for attr in op.signature.attrs.values())
        if not ran_natively and not calls_functions:  # Otherwise its time is counted already.
            self._add(op_label(op, attrs), "numpy", start, taken, 1, node)

    def mark(self, name: str, start: int, end: int, details: dict[str, str]) -> None:
        """Show a span of `time.monotonic_ns()` in the trace."""
        self._events.append(
            _Event(name, "user", start, end - start, threading.get_ident(), details)
        )

    @property
    def ops(self) -> list[OpTime]:
        """The totals, the slowest first."""
        return sorted(self._totals.values(), key=lambda total: -total.seconds)

    @property
    def seconds(self) -> float:
        """The time for which the profile was open."""
        return ((self._end or time.monotonic_ns()) - self._start) / 1e9

    def table(self, rows: int | None = 20) -> str:
        """The slowest ops as text. Fused ops are joined by `+`."""
        ops = self.ops
        total = sum(op.seconds for op in ops)
        lines = [f"{'ms':>10} {'share':>6} {'calls':>8}  {'runs in':7}  op"]
        for op in ops[:rows]:
            share = op.seconds / total if total else 0
            lines.append(
                f"{op.seconds * 1e3:10.3f} {share:6.1%} {op.calls:8}  {op.where:7}  {op.op}"
            )
        in_numpy = sum(op.seconds for op in ops if op.where == "numpy")
        lines.append(
            f"{total * 1e3:10.3f} in {len(ops)} kinds of op, {in_numpy * 1e3:.3f} of it in NumPy; "
            f"{self.seconds * 1e3:.3f} elapsed"
        )
        return "\n".join(lines)

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a timeline in the Trace Event format, which Perfetto opens."""
        events = [
            {
                "name": event.op,
                "cat": event.where,
                "ph": "X",
                "ts": (event.start - self._start) / 1e3,
                "dur": event.nanoseconds / 1e3,
                "pid": os.getpid(),
                "tid": event.thread % 2**31,
                "args": _details(event.about),
            }
            for event in self._events
        ]
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events, "displayTimeUnit": "ms"}, file)


def _details(node: Operation | dict[str, str] | None) -> dict[str, str]:
    if not isinstance(node, Operation):
        return node or {}
    details = {"node": node.origin.name, "inputs": ", ".join(str(x.shape) for x in node.inputs)}
    if node.origin.line:
        details["line"] = "{}:{}".format(*node.origin.line)
    return details
