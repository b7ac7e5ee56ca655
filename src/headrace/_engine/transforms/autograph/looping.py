"""What `for` and `while` do in converted code.

A type makes `for` a loop of the graph by having a method `_traced_iterator()`. It returns a
function for one step, whose results are a tensor that says if there was another element, and a
function that gives the element.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.state import state
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.ops._numeric import cast
from headrace._engine.transforms.autograph.branching import (
    Thunk,
    and_,
    is_made_in,
    is_same,
    is_staged,
    not_,
    trace_if,
    unused_like,
)
from headrace._engine.transforms.autograph.places import RESULT, UNDEFINED, Place, places_of
from headrace._engine.transforms.control.bodies import BodyGraph, Loop, scalar
from headrace._engine.transforms.control.loops import LoopValue, as_limit
from headrace._engine.transforms.control.rows import row_count, row_reader
from headrace._engine.transforms.control.values import as_predicate, as_value


class LoopOptions(NamedTuple):
    """The arguments of `set_loop_options`."""

    parallel_iterations: int = 10
    swap_memory: bool = False
    maximum_iterations: Any = None
    shape_invariants: Any = ()


class Rows(NamedTuple):
    """A sequence whose length is a tensor."""

    length: Any
    read: Callable[[Any], Any]


class _Carried:
    """One place, as variables of a loop of the graph."""

    def __init__(self, loop: Loop, place: Place, options: LoopOptions, is_read: bool) -> None:
        self._loop, self._place, self._is_read = loop, place, is_read
        self._structure = initial = place.get()
        self._is_unset = initial is None or initial is UNDEFINED
        self._leaves: list[Any] = [initial]
        if not self._is_unset:
            shapes: dict[int, Any] = {}
            for value, shape in options.shape_invariants:
                given = nest.flatten_up_to(value, shape, check_types=False)
                shapes.update(zip(map(id, nest.flatten(value)), given, strict=True))
            self._leaves = [
                self._carry(leaf, shapes.get(id(leaf))) for leaf in nest.flatten(initial)
            ]

    def _carry(self, leaf: Any, invariant: Any) -> Any:
        try:
            value = as_value(leaf)
        except (TypeError, ValueError):
            return leaf  # Any other object may pass through, if no step changes it.
        return LoopValue(self._loop, value, invariant, str(self._place))

    def show(self, *lookup: Any) -> None:
        """Put the loop's tensors in the place: those of the body, or those that `lookup` gives."""
        leaves = [x.value(*lookup) if isinstance(x, LoopValue) else x for x in self._leaves]
        self._place.set(nest.pack_sequence_as(self._structure, leaves))

    def advance(self) -> None:
        """Take what the traced step has left in the place as the next value."""
        place, result = self._place, self._place.get()
        if self._is_unset:
            self._start_late(result)
        if result is UNDEFINED and not self._is_unset:
            raise ValueError(f"{place} is used after a step of the loop, which deletes it.")
        try:
            nest.assert_same_structure(self._structure, result, check_types=False)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"{place} must keep its structure in a loop over tensors; to collect values, use a "
                f"tf.TensorArray. {error}"
            ) from None
        for leaf, new in zip(self._leaves, nest.flatten(result), strict=True):
            if isinstance(leaf, LoopValue):
                if new is None:
                    raise ValueError(f"{place} is None at the end of a step of the loop.")
                with self._loop.body.as_default():
                    leaf.advance(new)
            elif not is_same(leaf, new):
                raise TypeError(
                    f"{place} changes in a loop over tensors, but {leaf!r} is no tensor."
                )

    def _start_late(self, result: Any) -> None:
        """A value that a step only writes needs no real one to start from."""
        place = self._place
        if result is not self._structure and self._is_read and not place.is_path:
            raise ValueError(
                f"{place} must be defined before the loop, and not as None: the loop runs in the "
                "graph, so all its steps run the same ops."
            )
        self._structure = result
        self._leaves = [
            self._carry(unused_like(leaf), None) if is_made_in(leaf, self._loop.body) else leaf
            for leaf in nest.flatten(result)
        ]


class _Statement:
    """A loop as converted code describes it."""

    def __init__(self, description: Any) -> None:
        state, self._carried, self._read, stop, self._options = description
        self._places = places_of(state)
        self._stop = next(place for place in self._places if place.name == stop)
        self.stopped = self._stop.get

    def only_if(self, test: Any, step: Thunk) -> None:
        """Trace a step that runs if a tensor is true."""
        kept = {p.name for p in self._places if p.get() is not UNDEFINED or p.name == RESULT}
        needs = set(self._carried), set(self._carried) & kept
        trace_if(test, (step, lambda: None), self._places, needs)

    def trace(self, step: Callable[[Tensor], Any], count: Any = None, first: Any = None) -> None:
        """Add a loop of at most `count` steps. If there is a `first` condition, steps give more."""
        options = LoopOptions() if self._options is None else self._options()
        with op_scope(None, "while"):
            limit = as_limit(options.maximum_iterations)
            if count is not None:
                wide = None if limit is None else raw.Cast(limit, DstT=count.dtype)
                limit = count if wide is None else raw.Minimum(count, wide)
            loop = Loop(BodyGraph("while_body"), limit)
            can_stop = self._stop.name in self._carried
            first = True if first is None and can_stop else first
            goes_on = None if first is None else loop.carry(as_predicate(first, "The condition"))
            followed = [p for p in self._places if p.is_path or p.name in self._carried]
            dropped = [(p, p.get()) for p in self._places if p not in followed]
            carried = [_Carried(loop, p, options, p.name in self._read) for p in followed]
            with loop.body.as_default():
                for each in carried:
                    each.show()
                self._stop.set(False)  # Or else this step would not run.
                again = step(loop.counter)
                if goes_on is not None:
                    again = not_(self.stopped()) if again is None else again
                    loop.advance(goes_on, as_predicate(again, "The condition"))
            for each in carried:
                each.advance()
            test = None if goes_on is None else lambda now: now(goes_on)
            final = loop.finish(test, options.parallel_iterations)
            for each in carried:
                each.show(final)
            for place, value in dropped:
                place.set(value)


def _truth(value: Any) -> Any:
    return as_predicate(value, "The condition of a loop") if is_staged(value) else bool(value)


def while_statement(test: Thunk, body: Thunk, description: Any) -> None:
    """`while test(): body()`. Python takes the steps until the condition becomes a tensor."""
    statement = _Statement(description)

    def goes_on() -> Any:
        return and_(not_(statement.stopped()), lambda: _truth(test()))

    def step(counter: Tensor) -> Any:
        body()
        return goes_on()

    while not is_staged(condition := goes_on()):
        if not condition:
            return
        body()
    statement.trace(step, first=condition)


def is_ragged(value: Any) -> bool:
    """Whether a value is a composite tensor with rows, in a graph."""
    return (
        isinstance(value, CompositeTensor) and hasattr(value, "nrows") and state.graph is not None
    )


def rows_of(value: Any) -> Rows | None:
    """How a loop of the graph goes through a value, or None if that is for Python to do."""
    if isinstance(value, Rows):
        return value
    if is_ragged(value):
        return Rows(value.nrows(dtypes.int32), value.__getitem__)
    if not is_staged(value):
        return None
    tensor = convert_to_tensor(value)
    if tensor.shape.rank == 0:
        raise TypeError("Cannot iterate over a scalar tensor.")
    is_range = isinstance(tensor, SymbolicTensor) and tensor.op.type == "Range"
    if is_range and tensor.dtype in dtypes.INDICES:  # It may be long, and left early.
        start, limit, delta = tensor.op.inputs  # type: ignore[attr-defined]
        length = tensor.shape[0]
        count = -((start - limit) // delta) if length is None else scalar(length, tensor.dtype)
        return Rows(count, lambda index: start + cast(index, tensor.dtype) * delta)
    read = row_reader(tensor)
    return Rows(row_count([tensor]), lambda index: read(cast(index, dtypes.int32)))


def for_statement(iterable: Any, body: Callable[[Any], None], description: Any) -> None:
    """`for item in iterable: body(item)`."""
    statement, rows = _Statement(description), rows_of(iterable)
    if rows is not None:
        statement.trace(lambda counter: body(rows.read(counter)), count=rows.length)
    elif state.graph is not None and hasattr(type(iterable), "_traced_iterator"):
        advance = iterable._traced_iterator()

        def step(counter: Tensor) -> Any:
            has_element, element = advance()
            statement.only_if(has_element, lambda: body(element()))
            return raw.LogicalAnd(has_element, not_(statement.stopped()))

        statement.trace(step, first=True)
    else:
        for item in iterable:
            stopped = statement.stopped()
            if stopped is False:
                body(item)
            elif hasattr(iterable, "__len__"):
                statement.only_if(not_(stopped), lambda item=item: body(item))  # type: ignore[misc]
            else:
                raise NotImplementedError(
                    "A `break` or `return` that depends on a tensor cannot end a loop over a "
                    f"{type(iterable).__name__}, which may be endless. Use a tensor or a list."
                )
            if statement.stopped() is True:
                break
