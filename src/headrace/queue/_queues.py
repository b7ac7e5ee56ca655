"""The queue classes."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core.lookup import raw
from headrace._engine.ops._seeds import seed_attrs

__all__ = ["FIFOQueue", "PaddingFIFOQueue", "QueueBase", "RandomShuffleQueue"]


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _shape_list(shapes: Any) -> list[Any] | None:
    """A list of shapes, from that or from a single shape."""
    if shapes is None:
        return None
    single = isinstance(shapes, tf.TensorShape) or all(
        size is None or hasattr(size, "__index__") for size in shapes
    )
    return [tf.TensorShape(shape) for shape in ([shapes] if single else shapes)]


class QueueBase:
    """A queue whose elements are a tensor, a list of tensors or, with `names`, a dict of them.

    Enqueueing waits while it is full, and dequeueing while it is empty.
    """

    def __init__(self, dtypes: Any, shapes: Any, names: Any, queue_ref: Any) -> None:
        self.dtypes, self.queue_ref = [tf.as_dtype(x) for x in _listed(dtypes)], queue_ref
        self.shapes = _shape_list(shapes) or [tf.TensorShape(None)] * len(self.dtypes)
        self.names = None if names is None else _listed(names)
        if not len(self.dtypes) == len(self.shapes) == len(self.names or self.dtypes):
            raise ValueError("A queue needs one shape and one name for each of its dtypes.")
        self.name = "queue" if tf.executing_eagerly() else queue_ref.op.name.rpartition("/")[2]

    def _open(self, op: Any, dtypes: Any, shapes: Any, names: Any, **attrs: Any) -> None:
        types, listed = [tf.as_dtype(x) for x in _listed(dtypes)], _shape_list(shapes) or []
        pads = op is raw.PaddingFIFOQueueV2
        if (pads and not listed) or not all(
            shape.rank is not None if pads else shape.is_fully_defined() for shape in listed
        ):
            wanted = "of known rank" if pads else "fully defined"
            raise ValueError(f"The shapes of this queue must be {wanted}, got {shapes}.")
        attrs["shared_name"] = attrs["shared_name"] or ""
        with tf.init_scope():
            handle = op(component_types=types, shapes=listed, **attrs)
            QueueBase.__init__(self, types, listed or None, names, handle)

    def _components(self, values: Any, leading: list[None]) -> list[Any]:
        if isinstance(values, dict) != bool(self.names) or (
            self.names and set(values) != set(self.names)
        ):
            wanted = f"a dict with the keys {self.names}" if self.names else "tensors, not a dict"
            raise ValueError(f"The elements of this queue are {wanted}.")
        values = [values[name] for name in self.names] if self.names else _listed(values)
        if len(values) < len(self.dtypes):
            raise ValueError(f"Expected {len(self.dtypes)} components, got {len(values)}.")
        tensors = list(map(tf.convert_to_tensor, values, self.dtypes))
        for tensor, shape in zip(tensors, self.shapes, strict=True):
            tensor.shape.assert_is_compatible_with(tf.TensorShape(leading).concatenate(shape))
        return tensors

    def _element(self, tensors: Any, leading: list[Any]) -> Any:
        for tensor, shape in zip(tensors, self.shapes, strict=True):
            tensor.set_shape(tf.TensorShape(leading).concatenate(shape))
        if self.names:
            return dict(zip(self.names, tensors, strict=True))
        return tensors[0] if len(tensors) == 1 else list(tensors)

    def enqueue(self, vals: Any, name: str | None = None) -> Any:
        """Add one element. It fails with CancelledError if the queue is closed."""
        name = name or f"{self.name}_enqueue"
        return raw.QueueEnqueueV2(self.queue_ref, self._components(vals, []), name=name)

    def enqueue_many(self, vals: Any, name: str | None = None) -> Any:
        """Add one element for each row of the components."""
        name = name or f"{self.name}_EnqueueMany"
        return raw.QueueEnqueueManyV2(self.queue_ref, self._components(vals, [None]), name=name)

    def dequeue(self, name: str | None = None) -> Any:
        """Remove one element. It fails with OutOfRangeError once a closed queue is empty."""
        name = name or f"{self.name}_Dequeue"
        tensors = raw.QueueDequeueV2(self.queue_ref, component_types=self.dtypes, name=name)
        return self._element(tensors, [])

    def dequeue_many(self, n: Any, name: str | None = None) -> Any:
        """Remove `n` elements, and stack them."""
        name = name or f"{self.name}_DequeueMany"
        tensors = raw.QueueDequeueManyV2(self.queue_ref, n, component_types=self.dtypes, name=name)
        return self._element(tensors, [tf.get_static_value(n)])

    def dequeue_up_to(self, n: Any, name: str | None = None) -> Any:
        """`dequeue_many`, which also gives the last few elements of a closed queue."""
        name = name or f"{self.name}_DequeueUpTo"
        tensors = raw.QueueDequeueUpToV2(self.queue_ref, n, component_types=self.dtypes, name=name)
        return self._element(tensors, [None])

    def close(self, cancel_pending_enqueues: bool = False, name: str | None = None) -> Any:
        """Refuse further elements, and optionally those that already wait for room."""
        cancel, name = cancel_pending_enqueues, name or f"{self.name}_Close"
        return raw.QueueCloseV2(self.queue_ref, cancel_pending_enqueues=cancel, name=name)

    def is_closed(self, name: str | None = None) -> Any:
        """Whether the queue is closed."""
        return raw.QueueIsClosedV2(self.queue_ref, name=name or f"{self.name}_Is_Closed")

    def size(self, name: str | None = None) -> Any:
        """The number of elements."""
        return raw.QueueSizeV2(self.queue_ref, name=name or f"{self.name}_Size")


class FIFOQueue(QueueBase):
    """Gives elements in the order in which they came."""

    def __init__(
        self, capacity: int, dtypes: Any, shapes: Any = None, names: Any = None,
        shared_name: str | None = None, name: str = "fifo_queue",
    ) -> None:  # fmt: skip
        attrs = {"capacity": capacity, "shared_name": shared_name, "name": name}
        self._open(raw.FIFOQueueV2, dtypes, shapes, names, **attrs)


class PaddingFIFOQueue(QueueBase):
    """A FIFOQueue whose shapes may have unknown sizes. Batches are padded with zeros."""

    def __init__(
        self, capacity: int, dtypes: Any, shapes: Any, names: Any = None,
        shared_name: str | None = None, name: str = "padding_fifo_queue",
    ) -> None:  # fmt: skip
        attrs = {"capacity": capacity, "shared_name": shared_name, "name": name}
        self._open(raw.PaddingFIFOQueueV2, dtypes, shapes, names, **attrs)


class RandomShuffleQueue(QueueBase):
    """Gives elements at random, and holds `min_after_dequeue` back until it is closed."""

    def __init__(
        self, capacity: int, min_after_dequeue: int, dtypes: Any, shapes: Any = None,
        names: Any = None, seed: int | None = None, shared_name: str | None = None,
        name: str = "random_shuffle_queue",
    ) -> None:  # fmt: skip
        attrs = {"capacity": capacity, "shared_name": shared_name, "name": name}
        attrs |= {"min_after_dequeue": min_after_dequeue, **seed_attrs(seed)}
        self._open(raw.RandomShuffleQueueV2, dtypes, shapes, names, **attrs)
