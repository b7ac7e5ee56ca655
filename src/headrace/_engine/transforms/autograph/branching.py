"""What `if` and the logical operators do in converted code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.composite import CompositeTensor
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.graph import Graph
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.state import settings, state
from headrace._engine.core.tensor import SymbolicTensor
from headrace._engine.transforms.autograph.places import RESULT, UNDEFINED, Place, places_of
from headrace._engine.transforms.control.bodies import BodyGraph, stand_in
from headrace._engine.transforms.control.branches import join_branches
from headrace._engine.transforms.control.values import (
    as_predicate,
    assembled,
    components,
    spec_of,
)

Thunk = Callable[[], Any]
_PLAIN = (bool, int, float, str, bytes)
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le,
    "Gt": operator.gt, "GtE": operator.ge, "Is": operator.is_, "IsNot": operator.is_not,
    "In": lambda a, b: _is_in(a, b), "NotIn": lambda a, b: not_(_is_in(a, b)),
}  # fmt: skip


def is_staged(value: Any) -> bool:
    """Whether a choice that depends on this value must be left to the graph."""
    return hasattr(type(value), "__tf_tensor__") and state.graph is not None


def is_made_in(leaf: Any, graph: Graph) -> bool:
    """Whether a leaf holds a tensor that cannot be used outside this graph."""
    parts = (
        nest.flatten(leaf, expand_composites=True) if isinstance(leaf, CompositeTensor) else [leaf]
    )
    return any(isinstance(part, SymbolicTensor) and part.graph is graph for part in parts)


def unused_like(leaf: Any) -> Any:
    """A value of the same type that nobody will read."""
    spec = spec_of(leaf)
    return assembled(spec, [*map(stand_in, components(spec, leaf))])


def is_same(a: Any, b: Any) -> bool:
    """Whether two leaves are one object, or equal constants."""
    return a is b or (type(a) is type(b) and type(a) in _PLAIN and repr(a) == repr(b))


def _constant(value: Any) -> Thunk:
    return lambda: value


class _Merge:
    """Joins the values that two traced branches leave behind."""

    def __init__(self) -> None:
        self.graphs = [BodyGraph("cond_true"), BodyGraph("cond_false")]
        self._columns: list[tuple[str, Sequence[Any]]] = []
        self._outputs: list[Any] = []

    def _column(self, what: str, leaves: Sequence[Any]) -> Thunk:
        index = len(self._columns)
        self._columns.append((what, leaves))
        return lambda: self._outputs[index]

    def both(self, what: str, a: Any, b: Any) -> Thunk:
        """Plan to take a value from whichever branch runs. The result gives it afterwards."""
        if a is b:
            return lambda: a
        if a is None or b is None:
            raise ValueError(
                f"{what} is None in one branch of an `if` that depends on a tensor, and "
                f"{b if a is None else a!r} in the other. Give it a value, or return one, in both."
            )
        try:
            nest.assert_same_structure(a, b)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{what} must have one structure in both branches. {error}") from None
        parts = [
            _constant(x) if is_same(x, y) else self._column(what, (x, y))
            for x, y in zip(nest.flatten(a), nest.flatten(b), strict=True)
        ]
        return lambda: nest.pack_sequence_as(a, [part() for part in parts])

    def one(self, what: str, value: Any, side: int) -> Thunk:
        """Like `both`, for a value that matters only if the branch on this side runs."""
        leaves, parts = nest.flatten(value), {}
        for index, leaf in enumerate(leaves):
            if is_made_in(leaf, self.graphs[side]):
                with self.graphs[1 - side].as_default():
                    other = unused_like(leaf)
                parts[index] = self._column(what, (other, leaf) if side else (leaf, other))
        if not parts:
            return lambda: value
        return lambda: nest.pack_sequence_as(
            value, [parts[i]() if i in parts else leaf for i, leaf in enumerate(leaves)]
        )

    def finish(self, test: Any) -> None:
        """Add the node."""
        predicate = as_predicate(test, "The condition of an `if`")
        self._outputs = join_branches(predicate, self.graphs, self._columns)


def _can_merge(a: Any, b: Any) -> bool:
    """Whether two values are plainly tensors or numbers of one type."""
    if type(a) in _PLAIN and type(b) in _PLAIN:
        return type(a) is type(b)
    return all(is_staged(x) or type(x) in _PLAIN for x in (a, b)) and (
        not (is_staged(a) and is_staged(b)) or a.dtype == b.dtype
    )


def _planned(merge: _Merge, place: Place, values: Sequence[Any], needed: list[bool]) -> Thunk:
    sides = [side for side in (0, 1) if needed[side] and values[side] is not UNDEFINED]
    if len(sides) == 2:
        return merge.both(str(place), *values)
    if not sides:
        return lambda: UNDEFINED
    (side,) = sides
    if needed[1 - side] and place.name != RESULT:
        is_local = any(is_made_in(x, merge.graphs[side]) for x in nest.flatten(values[side]))
        if is_local or not place.is_path:
            raise ValueError(
                f"{place} must also be initialized in the {'main' if side else 'else'} branch, or "
                "before the `if`: the condition is a tensor, so either branch may run."
            )
    return merge.one(str(place), values[side], side)


def trace_if(
    test: Any, blocks: Sequence[Thunk], places: Sequence[Place], needs: Any, wished: Any = ()
) -> None:
    """Trace two blocks, and leave in each place what the one that runs leaves there.

    `needs` has, for each block, the variables that are used after it. Those in `wished` may be.
    """
    with op_scope(None, "cond"):
        merge, before, after = _Merge(), [place.get() for place in places], []
        for graph, block in zip(merge.graphs, blocks, strict=True):
            try:
                with graph.as_default():
                    block()
                after.append([place.get() for place in places])
            finally:
                for place, value in zip(places, before, strict=True):
                    place.set(value)
        plans = []
        for place, a, b in zip(places, *after, strict=True):
            always = place.is_path or a is b or (place.name in wished and _can_merge(a, b))
            plans.append(_planned(merge, place, (a, b), [always or place.name in n for n in needs]))
        merge.finish(test)
        for place, plan in zip(places, plans, strict=True):
            value = plan()
            if value is not UNDEFINED:
                place.set(value)


def if_statement(test: Any, body: Thunk, orelse: Thunk, state: Any, *usage: Any) -> None:
    """`if test: body() else: orelse()`."""
    if is_staged(test):
        trace_if(test, (body, orelse), places_of(state), *usage)
    elif test:
        body()
    else:
        orelse()


def if_expression(test: Any, body: Thunk, orelse: Thunk) -> Any:
    """`body() if test else orelse()`."""
    if not is_staged(test):
        return body() if test else orelse()
    with op_scope(None, "cond"):
        merge, values = _Merge(), []
        for graph, branch in zip(merge.graphs, (body, orelse), strict=True):
            with graph.as_default():
                values.append(branch())
        plan = merge.both("The result", *values)
        merge.finish(test)
        return plan()


def and_(first: Any, second: Thunk) -> Any:
    """`first and second()`."""
    return if_expression(first, second, lambda: first)


def or_(first: Any, second: Thunk) -> Any:
    """`first or second()`."""
    return if_expression(first, lambda: first, second)


def not_(value: Any) -> Any:
    """`not value`."""
    if not is_staged(value):
        return not value
    value = convert_to_tensor(value)
    return raw.LogicalNot(
        value if value.dtype.is_bool else as_predicate(value, "An operand of `not`")
    )


def _is_in(item: Any, container: Any) -> Any:
    """`item in container`, also for a symbolic scalar among numbers or strings."""
    is_listed = isinstance(container, (list, tuple, range)) and bool(container)
    # TensorFlow 1 compares tensors by identity.
    if is_listed and isinstance(item, SymbolicTensor) and settings.tensor_equality:
        kinds = (str, bytes) if item.dtype.name == "string" else (int, float)
        if all(isinstance(each, kinds) for each in container):
            return raw.Any(raw.Equal(raw.Reshape(item, []), list(container)), 0)
    return item in container


def compare(left: Any, names: Sequence[str], operands: Sequence[Thunk]) -> Any:
    """A chain such as `a < b() <= c()`, in which each operand is computed at most once."""
    right = operands[0]()
    holds = _COMPARISONS[names[0]](left, right)
    if len(names) == 1:
        return holds
    return and_(holds, lambda: compare(right, names[1:], operands[1:]))


def asserted(test: Any, message: Thunk) -> Any:
    """The condition for an `assert` statement. A tensor is checked when the graph runs."""
    if not is_staged(test):
        return test
    data = message()
    data = ["Assertion failed"] if data is None else nest.flatten(data)
    raw.Assert(as_predicate(test, "The condition of an `assert`"), data)
    return True
