"""What a compiled program does besides computing: it draws, checks and prints."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.lowering import Value, is_known
from headrace._engine.backends.xla.values import Slot, built, form_of, leaves_of, on_host
from headrace._engine.core.function import Function, all_nodes
from headrace._engine.core.origin import Origin
from headrace._engine.core.signature import Attrs
from headrace._engine.core.state import override
from headrace._engine.ops._philox import Stream
from headrace._engine.ops._seeds import reserve

_UNCOUNTED = 2**48  # The blocks that a call reserves for an op that it may run any number of times.
_NOT_FAILED = np.array(False)


class _Current(threading.local):
    effects: Effects | None = None


_current = _Current()


def current_effects() -> Effects:
    """The effects of the program that is being traced."""
    if _current.effects is None:
        raise NotImplementedError("this program can have no effects.")
    return _current.effects


class Effects:
    """The effects of one program. Prints cannot be `ordered` across several devices."""

    def __init__(self, function: Function, ordered: bool = True) -> None:
        self.draws = {n.origin: n for n in all_nodes(function) if "seed2" in n.attrs}
        self.failed = Slot(_NOT_FAILED)  # Whether a check has failed so far.
        self.checks: dict[str, None] = {}  # What each failure would mean.
        self.calls_host = False
        self.held: list[Callable[[], object]] | None = None  # If a list, prints wait in it.
        self.depth = 0  # How many traced branches and loops enclose the current node.
        self._ordered = ordered
        self._streams: dict[Origin, Slot] = {}
        self._blocks: dict[Origin, int] = {}

    @contextlib.contextmanager
    def tracing(self, seeds: Value) -> Iterator[None]:
        """The scope in which to translate. `seeds` stands for what `seeds_of` gives."""
        self._streams = {origin: Slot(seeds[row]) for row, origin in enumerate(self.draws)}
        self._blocks = dict.fromkeys(self.draws, 0)
        self.failed.value = _NOT_FAILED
        with override(_current, effects=self):
            yield
        self._streams = {}

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        """The scope of a branch or a loop that the program may or may not run."""
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1

    def slots(self) -> list[Slot]:
        """The state that control flow must carry besides the variables."""
        return [self.failed, *self._streams.values()]

    def stream(self, origin: Origin, blocks: int) -> Slot:
        """The counter and key of a random op that is about to use this many blocks."""
        self._blocks[origin] = _UNCOUNTED if self.depth else self._blocks[origin] + blocks
        return self._streams[origin]

    def reserved(self, eager: tuple[Attrs, Origin | None] | None = None) -> dict[Origin, Stream]:
        """Take the next stretch of each op's stream, as its kernel would.

        Eager ops that differ only in their seeds share a program, and pass their own as `eager`.
        """
        streams = {}
        for origin, node in self.draws.items():
            attrs, owner = eager or (node.attrs, origin)
            streams[origin] = reserve(node.type, owner, attrs, self._blocks[origin])
        return streams

    def fail_if(self, condition: Value, what: str) -> None:
        """Add a check. `what` describes its failure, for a program that the host cannot repeat."""
        if not is_known(condition) or condition.any():
            self.failed.value = jnp.logical_or(self.failed.value, condition.reshape(()))
            self.checks[what] = None

    def call_host(self, kernel: Callable[..., object], values: Sequence[Value]) -> None:
        """Have the program call a kernel when it gets here, for what that kernel prints."""
        forms = list(map(form_of, values))
        leaves = leaves_of(forms, values)
        types = [(leaf.shape, leaf.dtype) for leaf in leaves]

        def callback(*words: Any) -> None:
            pairs = zip(words, types, strict=True)
            arrays = [np.array(x).ravel().view(dtype).reshape(shape) for x, (shape, dtype) in pairs]
            arguments = list(map(on_host, built(forms, arrays)))
            if self.held is None:
                kernel(*arguments)
            else:
                self.held.append(lambda: kernel(*arguments))

        self.calls_host = True
        jax.debug.callback(callback, *map(_narrow_words, leaves), ordered=self._ordered)


def seeds_of(streams: dict[Origin, Stream]) -> np.ndarray:
    """The argument that gives a program its random streams."""
    return np.array([stream.as_state() for stream in streams.values()], np.uint64).reshape(-1, 3)


def _narrow_words(x: Value) -> Value:
    """Callbacks may run in a thread where JAX cuts 64-bit numbers short."""
    if x.dtype == np.complex128:
        x = jnp.stack([x.real, x.imag], -1)
    is_wide = x.dtype.itemsize == 8 and x.dtype.kind != "c"
    return lax.bitcast_convert_type(x, np.uint32) if is_wide else x
