"""Queues, which pass tensors from one thread's runs to another's."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core.attrs import Attr
from headrace._engine.core.origin import Origin
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.resources import box, current_store
from headrace._engine.core.shape import UNKNOWN
from headrace._engine.ops._queue import Queue
from headrace._engine.ops._rules import scalar_shape
from headrace._engine.ops._strings import scalar


def define_resource(op_type: str, output: str, make: Callable[..., Any], **attrs: Any) -> None:
    """Define an op whose handle leads to `make(origin, **attrs)`, shared by name or by node."""
    sharing = {"container": "", "shared_name": ""}
    op = define_op(op_type, f"-> {output}: resource", Effect.READS, **attrs, **sharing)
    op.no_gradient().shape(scalar_shape)

    @op.kernel
    def kernel(*, origin: Origin | None, container: str, shared_name: str, **own: Any) -> Any:
        key = (op_type, container, shared_name) if shared_name else origin
        if key is None:
            return box(make(origin, **own))
        return box(current_store().get(key, lambda: make(origin, **own)))


def _define_queue(op_type: str, pads: bool = False, **more: Any) -> None:
    def make(origin: Any, component_types: Any, shapes: Any, capacity: int, **own: Any) -> Queue:
        if not own:
            return Queue(component_types, shapes, capacity, pads)
        seed = own["seed"] % 2**64 << 64 | own["seed2"] % 2**64
        shuffler = random.Random(seed or None)
        return Queue(component_types, shapes, capacity, pads, shuffler, own["min_after_dequeue"])

    attrs = {"component_types": Attr("list(type)"), "shapes": Attr("list(shape)", ())}
    define_resource(op_type, "handle", make, **attrs, capacity=-1, **more)


_define_queue("FIFOQueueV2")
_define_queue("PaddingFIFOQueueV2", pads=True)
_define_queue("RandomShuffleQueueV2", min_after_dequeue=0, seed=0, seed2=0)


def queue_of(handle: np.ndarray, dtypes: Sequence[Any] | None = None) -> Queue:
    """The queue behind a handle, which must hold these dtypes."""
    queue = handle.item()
    if not isinstance(queue, Queue):
        raise ValueError("the handle does not stand for a queue.")
    if dtypes is not None and tuple(dtypes) != queue.dtypes:
        raise ValueError(f"the queue holds {list(queue.dtypes)}, not {list(dtypes)}.")
    return queue


def _deadline(timeout_ms: int) -> float | None:
    return None if timeout_ms < 0 else time.monotonic() + timeout_ms / 1000


def _define(op_type: str, signature: str, **attrs: Any) -> OpDef:
    return define_op(op_type, signature, Effect.WRITES, **attrs).no_gradient()


def _define_enqueue(op_type: str, many: bool) -> None:
    op = _define(op_type, "handle: resource, components: *Tcomponents ->", timeout_ms=-1)

    @op.kernel
    def kernel(handle: np.ndarray, components: Any, *, Tcomponents: Any, timeout_ms: int) -> None:
        arrays = [np.array(array) for array in components]  # They outlive this run's buffers.
        elements: list[Any] = [arrays]
        if many:
            if len({array.shape[:1] for array in arrays}) != 1 or not arrays[0].ndim:
                shapes = [array.shape for array in arrays]
                raise ValueError(f"the components must share their first size, got {shapes}.")
            elements = [[array[i, ...] for array in arrays] for i in range(len(arrays[0]))]
        queue_of(handle, Tcomponents).put(elements, _deadline(timeout_ms))


_define_enqueue("QueueEnqueueV2", many=False)
_define_enqueue("QueueEnqueueManyV2", many=True)


def _define_dequeue(op_type: str, count: str = "", fewer: bool = False) -> None:
    signature = f"handle: resource{count} -> components: *component_types"
    op = _define(op_type, signature, timeout_ms=-1)
    op.shape(lambda *inputs, component_types: [UNKNOWN] * len(component_types))

    @op.kernel
    def kernel(handle: np.ndarray, *n: np.ndarray, component_types: Any, timeout_ms: int) -> Any:
        queue, deadline = queue_of(handle, component_types), _deadline(timeout_ms)
        if n:
            return queue.take_batch(scalar(n[0], "n"), fewer, deadline)
        return list(queue.take(1, deadline=deadline)[0])


_define_dequeue("QueueDequeueV2")
_define_dequeue("QueueDequeueManyV2", ", n: int32")
_define_dequeue("QueueDequeueUpToV2", ", n: int32", fewer=True)

close = _define("QueueCloseV2", "handle: resource ->", cancel_pending_enqueues=False)


@close.kernel
def _close_kernel(handle: np.ndarray, *, cancel_pending_enqueues: bool) -> None:
    queue_of(handle).close(cancel_pending_enqueues)


size = _define("QueueSizeV2", "handle: resource -> size: int32")
size.shape(scalar_shape)
size.kernel(lambda handle: len(queue_of(handle)))

is_closed = _define("QueueIsClosedV2", "handle: resource -> is_closed: bool")
is_closed.shape(scalar_shape)
is_closed.kernel(lambda handle: queue_of(handle).closed)
