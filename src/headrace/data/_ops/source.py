"""What a dataset is while it runs: a recipe for a stream of items.

An item is a tuple of arrays, or an OpError. Errors travel as items because an iterator can go on
after one, which a generator that has raised cannot.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from headrace._engine.core import dtypes, errors
from headrace._engine.core.attrs import Attr
from headrace._engine.core.function import Function
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, Rule, define_op
from headrace._engine.core.resources import box
from headrace._engine.core.shape import SCALAR
from headrace._engine.core.signature import Arg
from headrace._engine.ops._seeds import Positions, draws_seeded, turn

AUTOTUNE, INFINITE, UNKNOWN = -1, -1, -2
Element = tuple[np.ndarray, ...]
Items = Iterator[Any]
FUNC = Attr("func")
TYPED: dict[str, Any] = {"output_types": Attr("list(type)"), "output_shapes": Attr("list(shape)")}
NAMED: dict[str, Any] = TYPED | {"metadata": ""}
_S = TypeVar("_S", bound="type[Source]")


class Source:
    """A dataset. A subclass defines `elements`, and `blocks` if it can do better than stacking."""

    # Whether reading has no effects and sees none, so that nobody can tell if it happens early.
    is_pure = True
    shapes: Sequence[Any] = ()  # The static shapes of the components, if its op says them.
    is_generated = False  # Whether it reads Python, and so may differ from pass to pass.
    selects = False  # Whether the values of elements decide which of them it gives.
    shared: Sequence[str] = ()  # The attributes that a reader's own copy must not copy further.
    unhashed: Sequence[str] = ("passes",)  # Those that are no part of a fingerprint.

    def elements(self) -> Items:
        """A new pass over the elements."""
        raise NotImplementedError

    def blocks(self, size: int) -> Items:
        """A new pass, with runs of one to `size` elements stacked along a new first axis."""
        return blocks_of(self.elements(), size)

    def cardinality(self) -> int:
        """The number of elements, or INFINITE or UNKNOWN."""
        return UNKNOWN

    def table(self) -> Element | None:
        """All elements as one block, if they are in memory like that."""
        return None

    # The rest serves saved iterators, and is called on a reader's own copy (see positions.py).

    def after(self, count: int) -> Source:
        """The rest of a pass whose first `count` elements the reader has had, without errors."""
        from headrace.data._ops.selecting import Skip

        return Skip(self, count)

    def outline(self) -> str:
        """What must be the same to resume, for a person to read. Empty if nothing matters."""
        return type(self).__name__

    def start_notes(self, is_resuming: bool) -> None:
        """Become the copy of a new reader."""

    def notes(self) -> Any:
        """What this stage needs to repeat its work, as lists of numbers."""

    def take_notes(self, notes: Any) -> None:
        """Take back what `notes` gave."""

    def filler(self) -> Source | None:
        """For a cache, the copy of its source that fills it."""
        return None


class Stage(Source):
    """A dataset that reads another."""

    def __init__(self, source: Source, *calls: Call) -> None:
        self.source = source
        self.is_pure = source.is_pure and all(call.is_pure for call in calls)


class Call:
    """A traced function with the values that it captured."""

    def __init__(self, function: Function, captured: Sequence[np.ndarray]) -> None:
        self.function, self.captured = function, tuple(captured)
        self.is_pure = function.effect is Effect.NONE
        # Where its seeded ops have got to. A dataset that a function makes goes on with that one's.
        self.positions = turn.positions

    def like(self, function: Function) -> Call:
        """A call of a part of this function."""
        other = Call(function, self.captured)
        other.positions = self.positions
        return other

    def for_new_reader(self, captured: Sequence[np.ndarray]) -> Call:
        """The same call, whose seeded random ops start again as in each TensorFlow iterator."""
        known = vars(self.function)
        if "draws_seeded" not in known:
            known["draws_seeded"] = not self.is_pure and draws_seeded(self.function)
        if captured is self.captured and not known["draws_seeded"]:
            return self
        other = Call(self.function, captured)
        other.positions = Positions() if known["draws_seeded"] else None
        return other

    def _drawing(self, arrays: list[np.ndarray]) -> Any:
        outer, turn.positions = turn.positions, self.positions
        try:
            return self.function.run(arrays)
        finally:
            turn.positions = outer

    def __call__(self, item: Any) -> Any:
        """The results as an item. An error passes through."""
        if type(item) is not tuple:
            return item
        try:
            run: Any = self.function.run if self.positions is None else self._drawing
            return tuple(run([*item, *self.captured]))
        except errors.OpError as error:
            return error


def checked(item: Any) -> Any:
    """An element, or None for None. An error is raised."""
    if item is None or type(item) is tuple:
        return item
    raise item


def invalid(message: str) -> errors.OpError:
    """An error to yield."""
    return errors.InvalidArgumentError.of(message)


def at_least(minimum: int, **values: int) -> None:
    """Raise ValueError for an argument that is too small."""
    for name, value in values.items():
        if value < minimum:
            raise ValueError(f"{name} must be at least {minimum}, got {value}.")


def source_in(handle: np.ndarray) -> Source:
    """The dataset in a variant tensor."""
    value = handle.item()
    if not isinstance(value, Source):
        raise ValueError(f"the input is not a dataset, but a {type(value).__name__}.")
    return value


def objects(values: Sequence[Any]) -> np.ndarray:
    """A vector of strings or variants."""
    return np.fromiter(values, object, len(values))


def stacked_column(column: Sequence[np.ndarray]) -> np.ndarray:
    """Arrays of one shape along a new first axis."""
    if column[0].dtype != object:
        return np.array(column, column[0].dtype)
    if any(array.ndim for array in column):
        return np.stack(column)
    return objects([array[()] for array in column])


def stacked(elements: Sequence[Element]) -> Element:
    """Elements as a block. Raises ValueError if their shapes differ."""
    return tuple(map(stacked_column, zip(*elements, strict=True)))


def _runs(elements: list[Element]) -> list[Element]:
    try:
        return [stacked(elements)] if elements else []
    except ValueError:
        alike = itertools.groupby(elements, lambda element: [array.shape for array in element])
        return [stacked(list(run)) for _, run in alike]


def blocks_of(items: Items, size: int) -> Items:
    """Stack a stream of elements. A block ends early at an error, and where shapes change."""
    pending: list[Element] = []
    for item in items:
        if type(item) is not tuple:
            yield from (*_runs(pending), item)
            pending = []
            continue
        pending.append(item)
        if len(pending) == size:
            yield from _runs(pending)
            pending = []
    yield from _runs(pending)


def _rows_of_column(array: np.ndarray) -> Iterable[np.ndarray]:
    # Iterating over a vector would give scalars, and tensors hold arrays.
    return array if array.ndim > 1 else (array[index, ...] for index in range(len(array)))


def rows(block: Any) -> Iterable[Any]:
    """The elements of a block."""
    return zip(*map(_rows_of_column, block), strict=True) if type(block) is tuple else (block,)


def rows_of(blocks: Iterable[Any]) -> Items:
    """The elements of a stream of blocks."""
    return itertools.chain.from_iterable(map(rows, blocks))


def cut(block: Element, start: int, stop: int | None) -> Element:
    """Some rows of a block."""
    return tuple([array[start:stop] for array in block])


def pieces(block: Any, size: int) -> Iterable[Any]:
    """A block as blocks of at most `size` rows."""
    if type(block) is not tuple:
        return (block,)
    return (cut(block, start, start + size) for start in range(0, len(block[0]), size))


def _plain(arg: Arg, value: Any) -> Any:
    if arg.dtype is None:
        return value
    convert: Any = source_in if arg.dtype is dtypes.variant else np.ndarray.tolist
    return list(map(convert, value)) if arg.is_list else convert(value)


def dataset_op(op_type: str, inputs: str, /, **attrs: Any) -> Callable[[_S], _S]:
    """Define an op whose kernel makes an instance of the decorated class.

    Its constructor gets datasets as Sources, other inputs of a fixed dtype as Python values, and
    the attributes that it names after a `*`.
    """

    def define(cls: _S) -> _S:
        define_maker(op_type, inputs, cls, **attrs)
        return cls

    return define


def define_maker(op_type: str, inputs: str, make: Any, /, **attrs: Any) -> None:
    """Like `dataset_op`, for a class or a function that returns a Source."""
    # Datasets have state, such as a cache or the number of shuffles, so none is folded or shared.
    op = define_op(op_type, f"{inputs} -> handle: variant", Effect.READS, **attrs).no_gradient()
    op.shape(lambda *inputs: SCALAR)
    names = Rule(make.__init__ if isinstance(make, type) else make).names  # type: ignore[misc]
    plain = functools.partial(map, _plain, op.signature.inputs)

    @op.kernel
    def kernel(*values: Any, origin: Origin | None, _callback: Any = None, **given: Any) -> Any:
        given.update(origin=origin, _callback=_callback)
        source = make(*plain(values), **{name: given[name] for name in names})
        source.shapes = given.get("output_shapes", ())
        return box(source)
