"""Input pipelines made of queues, which the threads of `start_queue_runners` fill."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core import nest
from headrace.compat import v1
from headrace.compat.v1.train._threads import QueueRunner, add_queue_runner

__all__ = [
    "batch", "batch_join", "input_producer", "limit_epochs", "range_input_producer",
    "shuffle_batch", "shuffle_batch_join", "slice_input_producer", "string_input_producer",
]  # fmt: skip


def _add_runner(
    queue: Any, enqueues: Any, capacity: int, tag: Any = None, cancel: Any = None
) -> None:
    add_queue_runner(QueueRunner(queue, enqueues, cancel_op=cancel))
    if tag is not None:
        v1.summary.scalar(tag, tf.cast(queue.size(), tf.float32) / capacity)


def _need_graph() -> None:
    if tf.executing_eagerly():
        raise RuntimeError(
            "Input pipelines made of queues need a graph. In eager mode, use tf.data."
        )


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """The tensor, which fails with OutOfRangeError after `num_epochs` runs.

    The count is a local variable, so `local_variables_initializer` must run first.
    """
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be positive, got {num_epochs}.")
    with v1.name_scope(name, "limit_epochs") as scope:
        keys = [v1.GraphKeys.LOCAL_VARIABLES]
        epochs = v1.Variable(0, False, keys, name="epochs", dtype=tf.int64)
        with tf.control_dependencies([v1.count_up_to(epochs, num_epochs)]):
            return tf.identity(tensor, name=scope)


def input_producer(
    input_tensor: Any, element_shape: Any = None, num_epochs: int | None = None,
    shuffle: bool = True, seed: Any = None, capacity: int = 32, shared_name: str | None = None,
    summary_name: str | None = None, name: str | None = None, cancel_op: Any = None,
) -> Any:  # fmt: skip
    """A queue of the rows of a tensor, once for each epoch."""
    _need_graph()
    with v1.name_scope(name, "input_producer") as scope:
        rows = tf.convert_to_tensor(input_tensor)
        shape = rows.shape[1:].merge_with(element_shape)
        rows = limit_epochs(tf.random.shuffle(rows, seed) if shuffle else rows, num_epochs)
        queue = v1.FIFOQueue(capacity, [rows.dtype], [shape], None, shared_name, scope)
        _add_runner(queue, [queue.enqueue_many([rows])], capacity, summary_name, cancel_op)
        return queue


def string_input_producer(
    string_tensor: Any, num_epochs: int | None = None, shuffle: bool = True, seed: Any = None,
    capacity: int = 32, shared_name: str | None = None, name: str | None = None,
    cancel_op: Any = None,
) -> Any:  # fmt: skip
    """A queue of strings, such as file names for a reader."""
    _need_graph()
    fault = "string_input_producer requires a non-null input tensor"
    if not tf.is_tensor(string_tensor) and not len(string_tensor):
        raise ValueError(fault)
    with v1.name_scope(name, "input_producer") as scope:
        strings = tf.convert_to_tensor(string_tensor, tf.string)
        with tf.control_dependencies([tf.Assert(tf.size(strings) > 0, [fault])]):
            strings = tf.identity(strings)
        options = num_epochs, shuffle, seed, capacity, shared_name
        tag = f"fraction_of_{capacity}_full"
        return input_producer(strings, [], *options, tag, scope, cancel_op)


def range_input_producer(
    limit: Any, num_epochs: int | None = None, shuffle: bool = True, seed: Any = None,
    capacity: int = 32, shared_name: str | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    """A queue of the integers below `limit`."""
    options = num_epochs, shuffle, seed, capacity, shared_name
    return input_producer(tf.range(limit), [], *options, f"fraction_of_{capacity}_full", name)


def slice_input_producer(
    tensor_list: Any, num_epochs: int | None = None, shuffle: bool = True, seed: Any = None,
    capacity: int = 32, shared_name: str | None = None, name: str | None = None,
) -> list[Any]:  # fmt: skip
    """At each run, the same row of every tensor."""
    if not tensor_list:
        raise ValueError("slice_input_producer needs at least one tensor.")
    with v1.name_scope(name, "input_producer"):
        tensors = [tf.convert_to_tensor(x) for x in tensor_list]
        options = num_epochs, shuffle, seed, capacity, shared_name
        row = range_input_producer(tf.shape(tensors[0])[0], *options).dequeue()
        return [tf.gather(x, row) for x in tensors]


def _batched(sources: Any, default_name: str, given: dict[str, Any]) -> Any:
    """Batches from a queue that one thread fills from each source."""
    _need_graph()
    if not sources or not sources[0]:
        raise ValueError("A batch needs at least one tensor.")
    like, many, capacity = sources[0], given["enqueue_many"], given["capacity"]
    if any(isinstance(x, tf.SparseTensor) for x in nest.flatten(sources)):
        raise NotImplementedError("Queues cannot batch sparse tensors. Use tf.data.")
    keys = sorted(like, key=str) if isinstance(like, dict) else range(len(like))
    with v1.name_scope(given["name"], default_name) as scope:
        rows = [[tf.convert_to_tensor(source[key]) for key in keys] for source in sources]
        shapes = given["shapes"] or [x.shape[1:] if many else x.shape for x in rows[0]]
        options: dict[str, Any] = {"dtypes": [x.dtype for x in rows[0]], "shapes": shapes}
        options["shared_name"] = given["shared_name"]
        tag = f"fraction_of_{capacity}_full"
        if (least := given.get("min_after_dequeue")) is not None:
            if capacity <= least:
                raise ValueError(f"capacity {capacity} must exceed min_after_dequeue {least}.")
            queue: Any = v1.RandomShuffleQueue(capacity, least, seed=given["seed"], **options)
        else:
            queue = (v1.PaddingFIFOQueue if given["dynamic_pad"] else v1.FIFOQueue)(
                capacity, **options
            )
        enqueues = list(map(queue.enqueue_many if many else queue.enqueue, rows))
        _add_runner(queue, enqueues * given.get("num_threads", 1), capacity, tag)
        dequeue = queue.dequeue_up_to if given["allow_smaller_final_batch"] else queue.dequeue_many
        batches = dequeue(given["batch_size"], name=scope)
    return (
        dict(zip(keys, nest.flatten(batches), strict=True)) if isinstance(like, dict) else batches
    )


def batch(
    tensors: Any, batch_size: Any, num_threads: int = 1, capacity: int = 32,
    enqueue_many: bool = False, shapes: Any = None, dynamic_pad: bool = False,
    allow_smaller_final_batch: bool = False, shared_name: str | None = None,
    name: str | None = None,
) -> Any:  # fmt: skip
    """Stack the values that a list or dict of tensors takes in successive runs."""
    return _batched([tensors], "batch", locals())


def batch_join(
    tensors_list: Any, batch_size: Any, capacity: int = 32, enqueue_many: bool = False,
    shapes: Any = None, dynamic_pad: bool = False, allow_smaller_final_batch: bool = False,
    shared_name: str | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    """`batch` over several sources, each on its own thread."""
    return _batched(tensors_list, "batch_join", locals())


def shuffle_batch(
    tensors: Any, batch_size: Any, capacity: int, min_after_dequeue: int, num_threads: int = 1,
    seed: Any = None, enqueue_many: bool = False, shapes: Any = None,
    allow_smaller_final_batch: bool = False, shared_name: str | None = None,
    name: str | None = None,
) -> Any:  # fmt: skip
    """`batch`, drawing at random from more than `min_after_dequeue` waiting examples."""
    return _batched([tensors], "shuffle_batch", locals())


def shuffle_batch_join(
    tensors_list: Any, batch_size: Any, capacity: int, min_after_dequeue: int, seed: Any = None,
    enqueue_many: bool = False, shapes: Any = None, allow_smaller_final_batch: bool = False,
    shared_name: str | None = None, name: str | None = None,
) -> Any:  # fmt: skip
    """`shuffle_batch` over several sources, each on its own thread."""
    return _batched(tensors_list, "shuffle_batch_join", locals())
