"""Makes the plans of one op for shapes that keep changing, mostly without lowering it again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace import _native
from headrace._engine.backends.cpu.sizes import Trace

Shapes = Sequence[tuple[int, ...]]

_MISSES_BEFORE_TRACING = 3
_MAX_TRACES = 24


class PlanMaker:
    """For inputs of fixed ranks. `describe(shapes)` gives a Plan's arguments, or None."""

    def __init__(self, describe: Callable[[Shapes], Any]) -> None:
        self._describe = describe
        self._first: list[int] | None = None
        self._changing: list[int] = []  # Positions among all the sizes of all the inputs.
        self._traces: list[tuple[Trace, Any]] = []
        self._lowered = self._traced = self.replayed = 0

    def __call__(self, shapes: Shapes) -> _native.Plan | None:
        sizes = [size for shape in shapes for size in shape]
        if self._first is None:
            self._first = sizes
        changing, traces = self._changing, self._traces
        differing = {i for i, size in enumerate(sizes) if size != self._first[i]}
        if not differing.issubset(changing):
            changing, traces = sorted(differing.union(changing)), []
            self._changing, self._traces = changing, traces
        inputs = [sizes[i] for i in changing]
        # Rules treat sizes of 0 and 1 apart, not always by a comparison that a trace would see.
        if inputs and min(inputs) > 1:
            for trace, template in traces:
                if len(trace.inputs) == len(inputs) and (values := trace.replay(inputs)):
                    self.replayed += 1
                    return _native.Plan(*template, values)  # type: ignore[call-arg]
            if len(traces) < _MAX_TRACES and self._tracing_pays():
                return self._trace(shapes, changing, inputs, traces)
        self._lowered += 1
        return self._lower(shapes)

    def _tracing_pays(self) -> bool:
        """A trace costs about three lowerings, and is wasted if it pins a size."""
        allowed = 3 + self.replayed // 2 + self._lowered // 32
        return self._lowered >= _MISSES_BEFORE_TRACING and self._traced < allowed

    def _lower(self, shapes: Shapes) -> _native.Plan | None:
        arguments = self._describe(shapes)
        return None if arguments is None else _native.Plan(*arguments)

    def _trace(
        self, shapes: Shapes, changing: list[int], inputs: list[int], traces: list[Any]
    ) -> _native.Plan | None:
        self._traced += 1
        trace = Trace(inputs)
        symbols: dict[int, Any] = dict(zip(changing, trace.inputs, strict=True))
        sizes = iter([symbols.get(i, n) for i, n in enumerate(n for x in shapes for n in x)])
        try:
            arguments = self._describe([tuple([next(sizes) for _ in shape]) for shape in shapes])
        except (TypeError, AttributeError):
            return self._lower(shapes)  # The rule needs more of an int than a Size has.
        finally:
            trace.close()
        if arguments is None:
            return None
        traces.append((trace, trace.template(arguments)))
        return _native.Plan(*arguments)
