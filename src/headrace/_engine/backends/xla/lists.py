"""A tensor list in a compiled program: buffers of a fixed capacity, and a length."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._engine.backends.xla.effects import current_effects
from headrace._engine.backends.xla.lowering import Value, is_known
from headrace._engine.backends.xla.values import (
    Blank,
    Form,
    Opaque,
    Traced,
    Unread,
    form_of,
    is_blank,
    joined,
    on_host,
)
from headrace._engine.core.dtypes import DType
from headrace._engine.core.resources import box
from headrace._engine.core.shape import TensorShape
from headrace._engine.ops._list_value import TensorList


@dataclasses.dataclass(frozen=True)
class Unset(Form):
    """The form of items that were never set. They read as zeros."""

    def build(self, leaves: Iterator[Any]) -> Any:
        return None


def joined_items(a: Form, b: Form) -> Form:
    """The form that covers the items of two lists."""
    if isinstance(a, Unset) != isinstance(b, Unset):
        other = b if isinstance(a, Unset) else a
        return Unset() if isinstance(other, Blank) else other.general()
    return joined(a, b)


@dataclasses.dataclass(frozen=True)
class ListForm(Form):
    """What is fixed about a list."""

    dtype: DType
    element_shape: TensorShape = dataclasses.field(compare=False)
    capacity: int
    length: Form
    item: Form
    is_sized: bool = False  # An enclosing loop has worked out that the capacity is enough.
    is_dirty: bool = False  # What lies past the length may not be zeros.

    def leaves(self, value: Any) -> list[Any]:
        if is_blank(value):
            return [*self.length.leaves(None), *_repeated(self.item.leaves(None), self.capacity)]
        fitted = value.with_items(self.item).with_capacity(self.capacity)
        return [*self.length.leaves(value.length), *fitted.buffers]

    def build(self, leaves: Iterator[Any]) -> ListValue:
        length, buffers = self.length.build(leaves), []

        def taken() -> Iterator[Any]:
            for leaf in leaves:
                buffers.append(leaf)
                yield leaf

        self.item.build(taken())  # It tells how many of the leaves are buffers.
        fixed = self.dtype, self.element_shape, self.capacity
        return ListValue(*fixed, length, self.item, tuple(buffers), self.is_sized, self.is_dirty)

    def general(self) -> Form:
        item = joined_items(self.item, Unset())
        return dataclasses.replace(self, length=self.length.general(), item=item)

    def _joined(self, other: Any) -> Form | None:
        if not isinstance(other, ListForm) or other.dtype is not self.dtype:
            return None
        return ListForm(
            self.dtype,
            self.element_shape.most_specific_compatible_shape(other.element_shape),
            max(self.capacity, other.capacity),
            joined(self.length, other.length),
            joined_items(self.item, other.item),
            self.is_sized and other.is_sized,
            self.is_dirty or other.is_dirty,
        )


def _repeated(leaves: list[Value], count: int) -> list[Value]:
    return [jnp.broadcast_to(leaf, (count, *leaf.shape)) for leaf in leaves]


def count(value: Any) -> Value:
    """A length or an index as an int32 scalar."""
    return (
        value.reshape(()) if isinstance(value, jax.Array) else np.array(value, np.int32).reshape(())
    )


@dataclasses.dataclass(frozen=True, eq=False)
class ListValue(Opaque):
    """All items have one form, and each buffer holds one of its leaves for all of them."""

    dtype: DType
    element_shape: TensorShape
    capacity: int
    length: Value
    item: Form
    buffers: tuple[Value, ...] = ()
    is_sized: bool = False
    is_dirty: bool = False

    @staticmethod
    def of_rows(dtype: DType, element_shape: TensorShape, rows: Value) -> ListValue:
        """A list of the rows of an array."""
        if rows.dtype == object:
            raise NotImplementedError("XLA has no strings.")
        item = Traced(rows.shape[1:], rows.dtype)
        return ListValue(dtype, element_shape, len(rows), count(len(rows)), item, (rows,))

    def replace(self, **changes: Any) -> ListValue:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)

    def form(self) -> ListForm:
        fixed = self.dtype, self.element_shape, self.capacity
        return ListForm(*fixed, form_of(self.length), self.item, self.is_sized, self.is_dirty)

    def on_host(self) -> np.ndarray:
        buffers = list(map(np.asarray, self.buffers))
        rows = range(int(np.asarray(self.length)))
        items = [self.item.build(buffer[row, ...] for buffer in buffers) for row in rows]
        items = [None if is_blank(item) else on_host(item) for item in items]
        return box(TensorList.of(self.dtype, self.element_shape, items))

    def with_items(self, item: Form) -> ListValue:
        """The same list, with its items in a form that covers their present one."""
        if item == self.item:
            return self

        def converted(*leaves: Value) -> list[Value]:
            return item.leaves(self.item.build(iter(leaves)))

        if self.buffers:
            return self.replace(item=item, buffers=tuple(jax.vmap(converted)(*self.buffers)))
        # Items that were known fill the spare places too.
        is_dirty = self.is_dirty or not isinstance(self.item, (Blank, Unset))
        buffers = tuple(_repeated(converted(), self.capacity))
        return self.replace(item=item, buffers=buffers, is_dirty=is_dirty)

    def with_capacity(self, capacity: int) -> ListValue:
        """The same list, with room for at least so many items."""
        extra = capacity - self.capacity
        if extra <= 0:
            return self
        padded = [jnp.pad(x, [(0, extra)] + [(0, 0)] * (x.ndim - 1)) for x in self.buffers]
        return self.replace(capacity=capacity, buffers=tuple(padded))

    def resized(self, length: Value, may_shrink: bool = True) -> ListValue:
        """The list cut to a length, or padded with unset items."""
        if is_known(length) and is_known(self.length) and length <= self.length:
            return self.replace(length=length, is_dirty=self.is_dirty or bool(length < self.length))
        if not is_known(length) and not self.is_sized:
            # Gradients only shrink lists. If one outgrows its buffers, the host takes the call.
            current_effects().fail_if(length > self.capacity, "a TensorArray outgrew its bound")
        result = self.with_items(joined_items(self.item, Unset()))
        if result.is_dirty:
            inside = jnp.arange(self.capacity) < self.length
            cleared = [
                jnp.where(inside.reshape(-1, *[1] * (x.ndim - 1)), x, jnp.zeros_like(x))
                for x in result.buffers
            ]
            result = result.replace(buffers=tuple(cleared))
        result = result.with_capacity(int(length) if is_known(length) else 0)
        is_dirty = may_shrink and not (is_known(length) and is_known(self.length))
        return result.replace(length=length, is_dirty=is_dirty)

    def check_index(self, index: Value, action: str) -> None:
        """Refuse an index that is known to be wrong. XLA clamps any other."""
        if is_known(index) and is_known(self.length) and not 0 <= index < self.length:
            raise ValueError(
                f"Trying to {action} element {index} in a list with {self.length} elements."
            )

    def get(self, index: Value, shape: TensorShape) -> Value:
        """An item. `shape` helps to say what an unset one looks like."""
        buffers = self.with_capacity(1).buffers
        item = self.item.build(lax.dynamic_index_in_dim(x, index, keepdims=False) for x in buffers)
        if item is not None:
            return item
        if self.dtype.numpy.hasobject:
            return box(None).view(Unread)
        if isinstance(self.item, Unset):
            return self.zeros(shape)
        sizes = self.element_shape.merge_with(shape)
        zeros = np.zeros([size or 0 for size in sizes.sizes or ()], self.dtype.numpy)
        return zeros if sizes.is_fully_defined() else zeros.view(Unread)

    def zeros(self, shape: TensorShape) -> Value:
        """An unset item."""
        shape = self.element_shape.merge_with(shape)
        if not shape.is_fully_defined():
            raise NotImplementedError(
                f"the element shape {shape} of a list is not known. Give the TensorArray one."
            )
        return jnp.zeros(shape.as_list(), self.dtype.numpy)

    def set(self, index: Value, item: Value) -> ListValue:
        """The list with one place overwritten."""
        if not isinstance(item, (Opaque, Unread)):
            self.element_shape.assert_is_compatible_with(item.shape)
        result = self.with_items(joined_items(self.item, form_of(item))).with_capacity(1)
        pairs = zip(result.buffers, result.item.leaves(item), strict=True)
        buffers = [lax.dynamic_update_index_in_dim(x, leaf, index, 0) for x, leaf in pairs]
        return result.replace(buffers=tuple(buffers))

    def table(self, shape: TensorShape) -> Value:
        """All places, even those past the length, as one array."""
        if isinstance(self.item, (Blank, Unset)):
            return _repeated([self.zeros(shape)], self.capacity)[0]
        item = self.item.general()
        if not isinstance(item, Traced):
            raise NotImplementedError("the items are not arrays.")
        return self.with_items(item).buffers[0]
