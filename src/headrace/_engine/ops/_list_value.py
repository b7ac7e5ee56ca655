"""The value of a tensor list: an immutable sequence of arrays that is cheap to change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.dtypes import DType
from headrace._engine.core.resources import box
from headrace._engine.core.shape import TensorShape

# The items are the leaves of a tree. A change copies one path, and None stands for any part that
# was never set, so a loop that fills a list, or sums lists of one item each, takes linear time.
_BITS = 5
_WIDTH = 1 << _BITS
_Tree = Any


def _replaced(tree: _Tree, shift: int, index: int, item: Any) -> _Tree:
    children = [None] * _WIDTH if tree is None else tree.copy()
    slot = (index >> shift) % _WIDTH
    children[slot] = _replaced(children[slot], shift - _BITS, index, item) if shift else item
    return children


def _leaves(tree: _Tree, shift: int, count: int) -> Iterator[Any]:
    if tree is None or not shift:
        yield from [None] * count if tree is None else tree[:count]
        return
    for start in range(0, count, 1 << shift):
        yield from _leaves(tree[start >> shift], shift - _BITS, min(1 << shift, count - start))


def _summed(a: _Tree, b: _Tree, shift: int) -> _Tree:
    if a is None or b is None:
        return b if a is None else a
    if shift >= 0:
        return [_summed(x, y, shift - _BITS) for x, y in zip(a, b, strict=True)]
    if a.shape != b.shape:
        raise ValueError(f"cannot add list elements of shapes {a.shape} and {b.shape}.")
    return np.asarray(a + b) if a.dtype.kind != "O" else box(a.item() + b.item())


def _shift_for(length: int) -> int:
    return max((length - 1).bit_length() - 1, 0) // _BITS * _BITS


class TensorList:
    """Arrays of one dtype. An item that was never set is None, and reads as zeros."""

    __slots__ = ("dtype", "element_shape", "limit", "_length", "_shift", "_tree")

    def __init__(
        self, dtype: DType, element_shape: TensorShape, length: int = 0, limit: int = -1
    ) -> None:
        """A list of `length` unset items. It may grow to `limit` items, if that is not -1."""
        self.dtype = dtype
        self.element_shape = element_shape
        self.limit = limit
        self._length = length
        self._shift = _shift_for(length)
        self._tree: _Tree = None

    @classmethod
    def of(cls, dtype: DType, element_shape: TensorShape, items: Sequence[Any]) -> TensorList:
        """A list of the given arrays."""
        result = cls(dtype, element_shape, len(items))
        level = list(items)
        for _ in range(0, result._shift + 1, _BITS):
            level += [None] * (-len(level) % _WIDTH)
            level = [level[start : start + _WIDTH] for start in range(0, len(level), _WIDTH)]
        result._tree = level[0] if level else None
        return result

    def _with(self, length: int, tree: _Tree) -> TensorList:
        """A list of another length, from a tree that is as deep as this list's."""
        result = TensorList(self.dtype, self.element_shape, length, self.limit)
        if tree is not None:
            for _ in range(self._shift, result._shift, _BITS):
                tree = [tree] + [None] * (_WIDTH - 1)
            for _ in range(result._shift, self._shift, _BITS):
                tree = tree and tree[0]
        result._tree = tree
        return result

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[np.ndarray | None]:
        return _leaves(self._tree, self._shift, self._length)

    def _check_index(self, index: int, action: str) -> None:
        if not 0 <= index < self._length:
            raise ValueError(
                f"Trying to {action} element {index} in a list with {self._length} elements."
            )

    def __getitem__(self, index: int) -> np.ndarray | None:
        self._check_index(index, "access")
        tree = self._tree
        for shift in range(self._shift, -1, -_BITS):
            if tree is None:
                break
            tree = tree[(index >> shift) % _WIDTH]
        return tree

    def set(self, index: int, item: np.ndarray | None) -> TensorList:
        """This list with one item replaced."""
        self._check_index(index, "modify")
        if item is not None and not self.element_shape.is_compatible_with(item.shape):
            raise ValueError(
                f"Tried to set a tensor with incompatible shape at a list index. Item element "
                f"shape: {item.shape}, list shape: {self.element_shape}."
            )
        return self._with(self._length, _replaced(self._tree, self._shift, index, item))

    def resized(self, length: int) -> TensorList:
        """This list cut to a length, or padded with unset items."""
        if length < 0:
            raise ValueError(f"the size of a list must not be negative, got {length}.")
        tree = self._tree
        for index in range(length, self._length):
            tree = _replaced(tree, self._shift, index, None)
        return self._with(length, tree)

    def pushed(self, item: np.ndarray) -> TensorList:
        """This list with one more item."""
        if self._length == self.limit:
            raise ValueError(f"Tried to push item into a full list of {self.limit} elements.")
        return self.resized(self._length + 1).set(self._length, item)

    def zeros_like(self) -> TensorList:
        """A list of zeros. Items keep their shapes, if the list's own does not tell them."""
        if self.element_shape.is_fully_defined() and self.dtype is not dtypes.variant:
            return self._with(self._length, None)
        items = [None if item is None else zeros_like_array(item, self.dtype) for item in self]
        return TensorList.of(self.dtype, self.element_shape, items)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return box(self)  # To NumPy a list is one opaque value, and no sequence.

    def __add__(self, other: Any) -> TensorList:
        other = other.item() if isinstance(other, np.ndarray) else other
        if self.dtype is not other.dtype or len(self) != len(other):
            raise ValueError(f"cannot add {self!r} and {other!r}.")
        result = self._with(self._length, _summed(self._tree, other._tree, self._shift))
        result.element_shape = self.element_shape.most_specific_compatible_shape(
            other.element_shape
        )
        return result

    def __repr__(self) -> str:
        return f"<TensorList of {self._length} {self.dtype.name} items>"


def zeros_array(shape: Sequence[int], dtype: DType) -> np.ndarray:
    """Zeros, or empty strings."""
    return np.full(shape, b"", object) if dtype is dtypes.string else np.zeros(shape, dtype.numpy)


def zeros_like_array(array: np.ndarray, dtype: DType) -> np.ndarray:
    """Zeros like an array, which may hold a variant. They take no memory."""
    if dtype is dtypes.variant:
        zeros = np.empty(array.shape, object)
        for place, item in np.ndenumerate(array):
            zeros[place] = item.zeros_like() if hasattr(item, "zeros_like") else item
        return zeros
    return np.broadcast_to(zeros_array((), dtype), array.shape)
