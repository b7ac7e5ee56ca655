"""Running a recurrent cell over sequences, in a loop or unrolled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import headrace as tf
from headrace._engine.core import nest
from headrace._engine.core.lookup import raw
from headrace.compat import v1

__all__ = [
    "bidirectional_dynamic_rnn",
    "dynamic_rnn",
    "raw_rnn",
    "static_bidirectional_rnn",
    "static_rnn",
]


def _size(x: Any, axis: int) -> Any:
    return tf.shape(x)[axis] if x.shape.rank is None or x.shape[axis] is None else x.shape[axis]


def _first_state(cell: Any, given: Any, batch_size: Any, dtype: Any) -> Any:
    if not callable(cell) or not hasattr(cell, "state_size"):
        raise TypeError(f"Expected a recurrent cell, got {cell!r}.")
    if given is not None:
        return nest.map_structure(
            lambda x: x if isinstance(x, tf.TensorArray) else tf.convert_to_tensor(x), given
        )
    if dtype is None:
        raise ValueError("If there is no initial_state, you must give a dtype.")
    if hasattr(cell, "zero_state"):
        return cell.zero_state(batch_size, dtype)
    return cell.get_initial_state(batch_size=batch_size, dtype=dtype)


def _checked_lengths(lengths: Any) -> Any:
    if lengths is None:
        return None
    lengths = tf.cast(lengths, tf.int32)
    if lengths.shape.rank not in (None, 1):
        raise ValueError(f"sequence_length must be a vector, but its shape is {lengths.shape}.")
    return tf.identity(lengths, name="sequence_length")


def _step(cell: Any, inputs: Any, state: Any, time: Any, lengths: Any) -> tuple[Any, Any]:
    output, after = cell(inputs, state)
    return (output, after) if lengths is None else _held(time >= lengths, output, state, after)


def _held(ended: Any, output: Any, state: Any, after: Any) -> tuple[Any, Any]:
    """A step's output and state. A sequence that has ended gives zeros and keeps its state."""

    def select(old: Any, new: Any) -> Any:
        if isinstance(new, tf.TensorArray) or new.shape.rank == 0:
            return new
        return raw.Select(ended, tf.zeros_like(new) if old is None else old, new)

    kept = map(select, nest.flatten(state), nest.flatten(after))
    output = nest.map_structure(lambda new: select(None, new), output)
    return output, nest.pack_sequence_as(after, list(kept))


def _swap_batch_and_time(x: Any) -> Any:
    rank = x.shape.rank
    if rank is None:
        return tf.transpose(x, tf.concat([[1, 0], tf.range(2, tf.rank(x))], 0))
    return tf.transpose(x, [1, 0, *range(2, rank)])


def _loop(cell: Any, inputs: Any, state: Any, lengths: Any, dtype: Any) -> tuple[Any, Any]:
    """Run over inputs whose first axis is time."""
    flat = nest.flatten(inputs)
    leading = tf.TensorShape([None, None])
    for x in flat:
        if x.shape.rank is None or x.shape.rank < 3 or not x.shape[2:].is_fully_defined():
            raise ValueError(
                "The inputs of a recurrent network need axes for batch, time and features, "
                f"the last of known size. With time first, the shape is {x.shape}."
            )
        leading = leading.merge_with(x.shape[:2])
    steps = _size(flat[0], 0)
    sources = [tf.TensorArray(x.dtype, steps, element_shape=x.shape[1:]).unstack(x) for x in flat]
    shapes = [leading[1:].concatenate(size) for size in nest.flatten(cell.output_size)]
    dtype = dtype or nest.flatten(state)[0].dtype
    sinks = [tf.TensorArray(dtype, steps, element_shape=shape) for shape in shapes]

    def body(time: Any, sinks: Any, state: Any) -> Any:
        now = nest.pack_sequence_as(inputs, [source.read(time) for source in sources])
        output, after = _step(cell, now, state, time, lengths)
        sinks = [sink.write(time, y) for sink, y in zip(sinks, nest.flatten(output), strict=True)]
        return time + 1, sinks, nest.pack_sequence_as(state, nest.flatten(after))

    # Steps past the longest sequence are never written, and so are read as zeros.
    end = steps if lengths is None else tf.minimum(steps, tf.maximum(1, tf.reduce_max(lengths)))
    start = tf.constant(0, name="time"), sinks, state
    _, sinks, state = tf.while_loop(lambda time, *_: time < end, body, start)
    outputs = [sink.stack() for sink in sinks]
    for output, shape in zip(outputs, shapes, strict=True):
        output.set_shape(leading[:1].concatenate(shape))
    return nest.pack_sequence_as(cell.output_size, outputs), state


def dynamic_rnn(
    cell: Any, inputs: Any, sequence_length: Any = None, initial_state: Any = None,
    dtype: Any = None, parallel_iterations: Any = None, swap_memory: bool = False,
    time_major: bool = False, scope: Any = None,
) -> tuple[Any, Any]:  # fmt: skip
    """The outputs of all steps and the last state, for inputs of shape [batch, time, ...].

    `parallel_iterations` and `swap_memory` are hints.
    """
    with v1.variable_scope(scope or "rnn"):
        inputs = nest.map_structure(tf.convert_to_tensor, inputs)
        if not time_major:
            inputs = nest.map_structure(_swap_batch_and_time, inputs)
        state = _first_state(cell, initial_state, _size(nest.flatten(inputs)[0], 1), dtype)
        outputs, state = _loop(cell, inputs, state, _checked_lengths(sequence_length), dtype)
        return outputs if time_major else nest.map_structure(_swap_batch_and_time, outputs), state


def _reversed(values: Any, lengths: Any, time_axis: int) -> Any:
    if lengths is None:
        return nest.map_structure(lambda x: tf.reverse(x, [time_axis]), values)
    return nest.map_structure(
        lambda x: tf.reverse_sequence(x, lengths, time_axis, 1 - time_axis), values
    )


def bidirectional_dynamic_rnn(
    cell_fw: Any, cell_bw: Any, inputs: Any, sequence_length: Any = None,
    initial_state_fw: Any = None, initial_state_bw: Any = None, dtype: Any = None,
    parallel_iterations: Any = None, swap_memory: bool = False, time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:  # fmt: skip
    """`dynamic_rnn` forward and backward in time: a pair of outputs, and a pair of last states."""
    lengths, axis = sequence_length, 0 if time_major else 1
    options: dict[str, Any] = {"dtype": dtype, "time_major": time_major}
    with v1.variable_scope(scope or "bidirectional_rnn"):
        with v1.variable_scope("fw") as inner:
            forward = dynamic_rnn(
                cell_fw, inputs, lengths, initial_state_fw, scope=inner, **options
            )
        with v1.variable_scope("bw") as inner:
            inputs = _reversed(inputs, lengths, axis)
            back = dynamic_rnn(cell_bw, inputs, lengths, initial_state_bw, scope=inner, **options)
    return (forward[0], _reversed(back[0], lengths, axis)), (forward[1], back[1])


def raw_rnn(
    cell: Any, loop_fn: Any, parallel_iterations: Any = None, swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:  # fmt: skip
    """A loop whose inputs and end `loop_fn(time, output, state, loop_state)` decides.

    That returns `(finished, next_input, next_state, emitted, loop_state)`, and is first called
    with time 0 and Nones. The result is a TensorArray of what was emitted, and the last states.
    """
    with v1.variable_scope(scope or "rnn"):
        time = tf.constant(0)
        finished, inputs, state, like, extra = loop_fn(time, None, None, None)
        inputs, state = nest.map_structure(tf.convert_to_tensor, (inputs, state))
        if like is None:
            like, default = cell.output_size, nest.flatten(state)[0].dtype
            specs = [tf.TensorSpec(tf.TensorShape(size), default) for size in nest.flatten(like)]
        else:
            specs = nest.flatten(like)
        batch = nest.flatten(inputs)[0].shape[:1]
        sinks = [
            tf.TensorArray(spec.dtype, 0, True, element_shape=batch.concatenate(spec.shape))
            for spec in specs
        ]

        def body(time: Any, ended: Any, inputs: Any, state: Any, sinks: Any, extra: Any) -> Any:
            results = loop_fn(time + 1, *cell(inputs, state), extra[0] if extra else None)
            finished, inputs, after, emitted, carried = results
            emitted, after = _held(ended, emitted, state, after)
            sinks = [s.write(time, y) for s, y in zip(sinks, nest.flatten(emitted), strict=True)]
            extra = [carried] if extra and carried is not None else extra
            return time + 1, ended | finished, inputs, after, sinks, extra

        start = time, finished, inputs, state, sinks, [] if extra is None else [extra]
        *_, state, sinks, extra = tf.while_loop(
            lambda time, ended, *_: ~tf.reduce_all(ended), body, start
        )
        return nest.pack_sequence_as(like, sinks), state, extra[0] if extra else None


def _check_steps(inputs: Any) -> None:
    if not nest.is_nested(inputs):
        raise TypeError("inputs must be a sequence with one item for each step.")
    if not inputs:
        raise ValueError("inputs must not be empty.")


def static_rnn(
    cell: Any, inputs: Sequence[Any], initial_state: Any = None, dtype: Any = None,
    sequence_length: Any = None, scope: Any = None,
) -> tuple[list[Any], Any]:  # fmt: skip
    """A list of outputs and the last state, for a list of inputs. Each step has its own ops."""
    _check_steps(inputs)
    outputs = []
    with v1.variable_scope(scope or "rnn") as entered:
        first = tf.convert_to_tensor(nest.flatten(inputs)[0])
        state = _first_state(cell, initial_state, _size(first, 0), dtype)
        lengths = _checked_lengths(sequence_length)
        for time, now in enumerate(inputs):
            output, state = _step(cell, now, state, time, lengths)
            outputs.append(output)
            entered.reuse_variables()
    return outputs, state


def _reversed_steps(steps: Sequence[Any], lengths: Any) -> list[Any]:
    if lengths is None:
        return list(reversed(steps))
    stacked = nest.map_structure(lambda *parts: tf.stack(parts), *steps)
    columns = [tf.unstack(x) for x in nest.flatten(_reversed(stacked, lengths, 0))]
    return [nest.pack_sequence_as(steps[0], list(row)) for row in zip(*columns, strict=True)]


def static_bidirectional_rnn(
    cell_fw: Any, cell_bw: Any, inputs: Sequence[Any], initial_state_fw: Any = None,
    initial_state_bw: Any = None, dtype: Any = None, sequence_length: Any = None, scope: Any = None,
) -> tuple[Any, Any, Any]:  # fmt: skip
    """`static_rnn` forward and backward in time: the joined outputs, and the two last states."""
    _check_steps(inputs)
    lengths = sequence_length
    with v1.variable_scope(scope or "bidirectional_rnn"):
        with v1.variable_scope("fw") as inner:
            forward, state_fw = static_rnn(cell_fw, inputs, initial_state_fw, dtype, lengths, inner)
        with v1.variable_scope("bw") as inner:
            inputs = _reversed_steps(inputs, lengths)
            back, state_bw = static_rnn(cell_bw, inputs, initial_state_bw, dtype, lengths, inner)
    back = _reversed_steps(back, lengths)
    joined = nest.map_structure(lambda *pair: tf.concat(pair, 1), forward, back)
    return joined, state_fw, state_bw
