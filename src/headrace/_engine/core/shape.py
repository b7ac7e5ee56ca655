"""Shapes whose rank or sizes may be unknown."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

from headrace._engine.core import hooks
from headrace._engine.core.state import settings

Sizes = tuple[int | None, ...]


def _size(value: Any) -> int | None:
    if isinstance(value, Dimension):
        return value.value
    if value is None:
        return None
    try:
        size = operator.index(value)
    except TypeError:
        raise TypeError(f"Dimension value must be an integer or None, got {value!r}.") from None
    if size < 0:
        raise ValueError(f"Dimension {size} must be >= 0.")
    return size


def _dimension_operator(function: Callable[[int, int], Any], reflected: bool = False) -> Any:
    def method(self: Dimension, other: Any) -> Any:
        if (
            not isinstance(other, Dimension)
            and not hasattr(other, "__index__")
            and other is not None
        ):
            return NotImplemented
        if hasattr(other, "__tf_tensor__"):
            return NotImplemented
        left, right = self.value, other.value if isinstance(other, Dimension) else other
        if reflected:
            left, right = right, left
        result = None if left is None or right is None else function(left, right)
        compares = function.__name__ in ("eq", "ne", "lt", "le", "gt", "ge")
        return result if compares else Dimension(result)

    return method


class Dimension:
    """One size of a shape, as TensorFlow 1 programs see it. `value` is None if unknown."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value: int | None = _size(value)

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("This dimension is unknown, so it has no integer value.")
        return self.value

    __int__ = __index__

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether the two could be the same size."""
        return self.value is None or _size(other) in (None, self.value)

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError if the two cannot be the same size."""
        if not self.is_compatible_with(other):
            raise ValueError(f"Dimensions {self} and {other} are not compatible.")

    def merge_with(self, other: Any) -> Dimension:
        """Combine what is known about one size."""
        self.assert_is_compatible_with(other)
        return Dimension(other if self.value is None else self.value)

    __eq__, __ne__ = _dimension_operator(operator.eq), _dimension_operator(operator.ne)
    __lt__, __le__ = _dimension_operator(operator.lt), _dimension_operator(operator.le)
    __gt__, __ge__ = _dimension_operator(operator.gt), _dimension_operator(operator.ge)
    __add__ = __radd__ = _dimension_operator(operator.add)
    __mul__ = __rmul__ = _dimension_operator(operator.mul)
    __sub__, __rsub__ = _dimension_operator(operator.sub), _dimension_operator(operator.sub, True)
    __mod__, __rmod__ = _dimension_operator(operator.mod), _dimension_operator(operator.mod, True)
    __floordiv__ = _dimension_operator(operator.floordiv)
    __rfloordiv__ = _dimension_operator(operator.floordiv, True)


def _caller_wants_dimensions() -> bool:
    # TensorFlow 1 behaviour is for the user's code. Ours always reads plain sizes.
    return not sys._getframe(2).f_globals.get("__name__", "").startswith("headrace.")


class TensorShape:
    """A shape. `sizes` is None if the rank is unknown, and holds None for each unknown size."""

    __slots__ = ("sizes",)
    sizes: Sizes | None

    def __init__(self, dims: Any) -> None:
        if dims is None:
            self.sizes = None
        elif isinstance(dims, (tuple, list)):
            self.sizes = tuple([d if type(d) is int and d >= 0 else _size(d) for d in dims])
        elif isinstance(dims, TensorShape):
            self.sizes = dims.sizes
        elif hasattr(dims, "unknown_rank"):  # A TensorShapeProto.
            sizes = tuple(None if d.size < 0 else d.size for d in dims.dim)
            self.sizes = None if dims.unknown_rank else sizes
        else:
            try:
                items = list(dims)
            except TypeError:
                items = [dims]
            self.sizes = tuple(map(_size, items))

    @staticmethod
    def of(sizes: Sizes | None) -> TensorShape:
        """Wrap a tuple that is known to be valid."""
        shape = object.__new__(TensorShape)
        shape.sizes = sizes
        return shape

    @property
    def rank(self) -> int | None:
        """The number of dimensions, or None if unknown."""
        return None if self.sizes is None else len(self.sizes)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        """The sizes as Dimension objects, or None if the rank is unknown."""
        return None if self.sizes is None else [Dimension(size) for size in self.sizes]

    _dims = property(lambda self: self.sizes)  # Keras 2 reads it.

    def _known(self, action: str) -> Sizes:
        if self.sizes is None:
            raise ValueError(f"Cannot {action} a shape with unknown rank.")
        return self.sizes

    def as_list(self) -> list[Any]:
        """The sizes as a list of integers and None."""
        if self.sizes is None:
            raise ValueError("as_list() is not defined on an unknown TensorShape.")
        return list(self.sizes)

    def as_proto(self) -> Any:
        """This shape as a TensorShapeProto."""
        return hooks.to_proto("shape", self)

    def __len__(self) -> int:
        return len(self._known("take the length of"))

    def __bool__(self) -> bool:
        return self.sizes is not None

    def __iter__(self) -> Iterator[Any]:
        sizes = self._known("iterate over")
        if settings.plain_dimensions or not _caller_wants_dimensions():
            return iter(sizes)
        return map(Dimension, sizes)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            size = None if self.sizes is None else self.sizes[key]
            plain = settings.plain_dimensions or not _caller_wants_dimensions()
            return size if plain else Dimension(size)
        if self.sizes is not None:
            return TensorShape.of(self.sizes[key])
        start = key.start or 0
        if key.step is not None or key.stop is None or start < 0 or key.stop < 0:
            return UNKNOWN
        return unknown_shape(key.stop - start)

    def num_elements(self) -> int | None:
        """The product of the sizes, or None if any is unknown."""
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def is_fully_defined(self) -> bool:
        """Whether the rank and all sizes are known."""
        return self.sizes is not None and None not in self.sizes

    def assert_is_fully_defined(self) -> None:
        """Raise ValueError if the rank or a size is unknown."""
        if not self.is_fully_defined():
            raise ValueError(f"Shape {self} is not fully defined.")

    def is_compatible_with(self, other: Any) -> bool:
        """Whether some tensor could have both shapes."""
        mine, theirs = self.sizes, as_shape(other).sizes
        if mine is None or theirs is None or mine == theirs:
            return True
        for a, b in zip(mine, theirs, strict=False):
            if a != b and a is not None and b is not None:
                return False
        return len(mine) == len(theirs)

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise ValueError if no tensor could have both shapes."""
        if not self.is_compatible_with(other):
            raise ValueError(f"Shapes {self} and {as_shape(other)} are incompatible.")

    def merge_with(self, other: Any) -> TensorShape:
        """Combine what two descriptions of one shape know."""
        other = as_shape(other)
        self.assert_is_compatible_with(other)
        if self.sizes is None or other.sizes is None:
            return other if self.sizes is None else self
        pairs = zip(self.sizes, other.sizes, strict=True)
        return TensorShape.of(tuple(b if a is None else a for a, b in pairs))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        """Keep only what both shapes agree on."""
        mine, theirs = self.sizes, as_shape(other).sizes
        if mine is None or theirs is None or len(mine) != len(theirs):
            return UNKNOWN
        pairs = zip(mine, theirs, strict=True)
        return TensorShape.of(tuple(a if a == b else None for a, b in pairs))

    def most_specific_common_supertype(self, others: Any) -> TensorShape:
        """Keep only what this shape and all of `others` agree on."""
        shape = self
        for other in others:
            shape = shape.most_specific_compatible_shape(other)
        return shape

    def is_subtype_of(self, other: Any) -> bool:
        """Whether this shape says all that `other` says."""
        return self.most_specific_compatible_shape(other) == other

    def concatenate(self, other: Any) -> TensorShape:
        """These sizes, then those of `other`."""
        theirs = as_shape(other).sizes
        if self.sizes is None or theirs is None:
            return UNKNOWN
        return TensorShape.of(self.sizes + theirs)

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return as_shape(other).concatenate(self)

    def assert_has_rank(self, rank: int) -> None:
        """Raise ValueError if the rank is known and differs."""
        self.with_rank(rank)

    def assert_same_rank(self, other: Any) -> None:
        """Raise ValueError if both ranks are known and differ."""
        rank = as_shape(other).rank
        if rank is not None and self.rank not in (None, rank):
            raise ValueError(f"Shapes {self} and {other} must have the same rank.")

    def with_rank(self, rank: int) -> TensorShape:
        """This shape, which must have the given rank."""
        if self.sizes is None:
            return unknown_shape(rank)
        if len(self.sizes) != rank:
            raise ValueError(f"Shape {self} must have rank {rank}.")
        return self

    def with_rank_at_least(self, rank: int) -> TensorShape:
        """This shape, which must have at least the given rank."""
        if self.sizes is not None and len(self.sizes) < rank:
            raise ValueError(f"Shape {self} must have rank at least {rank}.")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        """This shape, which must have at most the given rank."""
        if self.sizes is not None and len(self.sizes) > rank:
            raise ValueError(f"Shape {self} must have rank at most {rank}.")
        return self

    def __eq__(self, other: object) -> bool:
        try:
            return self.sizes == as_shape(other).sizes
        except (TypeError, ValueError):
            return NotImplemented

    def __hash__(self) -> int:
        return hash(self.sizes)

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorShape, (self.sizes,)

    def __repr__(self) -> str:
        if self.sizes is None:
            return "TensorShape(None)"
        return f"TensorShape({list(self.sizes) if settings.plain_dimensions else self.dims})"

    def __str__(self) -> str:
        if self.sizes is None:
            return "<unknown>"
        return (
            str(self.sizes) if settings.plain_dimensions else str(self.sizes).replace("None", "?")
        )


UNKNOWN = TensorShape(None)
SCALAR = TensorShape(())


def as_shape(shape: Any) -> TensorShape:
    """Convert to a TensorShape."""
    return shape if type(shape) is TensorShape else TensorShape(shape)


def unknown_shape(rank: int | None = None) -> TensorShape:
    """A shape of which at most the rank is known."""
    return UNKNOWN if rank is None else TensorShape.of((None,) * rank)


def broadcast_shapes(x: TensorShape, y: TensorShape) -> TensorShape:
    """The shape that results from broadcasting two shapes against each other."""
    if x.sizes is None or y.sizes is None:
        return UNKNOWN
    if x.sizes == y.sizes:
        return x
    rank = max(len(x.sizes), len(y.sizes))
    left, right = ((1,) * (rank - len(sizes)) + sizes for sizes in (x.sizes, y.sizes))
    result = []
    for axis, (a, b) in enumerate(zip(left, right, strict=True)):
        if a not in (None, 1) and b not in (None, 1, a):
            raise ValueError(
                f"Incompatible shapes: {x} and {y} do not broadcast, because axis {axis - rank} "
                f"has sizes {a} and {b}. Sizes must be equal, or one of them 1."
            )
        result.append(b if a == 1 or (a is None and b != 1) else a)
    return TensorShape.of(tuple(result))
