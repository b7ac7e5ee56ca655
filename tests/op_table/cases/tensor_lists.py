"""Tensor lists, optionals and TensorArray."""

import numpy as np

from tests.op_table.case import Program, i64, normal

ROWS = normal(4, 2)


def _stacked(tf, handle, shape=-1):
    return tf.raw_ops.TensorListStack(
        input_handle=handle, element_shape=shape, element_dtype="float32"
    )


def _with_gradients(function):
    """The result, and its first and second gradients by the rows."""

    def program(tf):
        x = tf.constant(ROWS)
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = function(tf, tf.raw_ops, x)
                loss = tf.reduce_sum(tf.sin(y) * tf.cumsum(tf.ones_like(y)))
            first = inner.gradient(loss, x)
        return y, first, outer.gradient(first, x)

    return program


def _push_and_pop(tf, ops, x):
    stack = ops.EmptyTensorList(element_shape=[-1], max_num_elements=-1, element_dtype="float32")
    for index in range(3):
        stack = ops.TensorListPushBack(input_handle=stack, tensor=x[index])
    stack, last = ops.TensorListPopBack(
        input_handle=stack, element_shape=-1, element_dtype="float32"
    )
    return _stacked(tf, stack) * last


def _set_and_get(tf, ops, x):
    items = ops.TensorListFromTensor(tensor=x, element_shape=[2])
    item = ops.TensorListGetItem(
        input_handle=items, index=1, element_shape=-1, element_dtype="float32"
    )
    items = ops.TensorListSetItem(input_handle=items, index=2, item=item * item)
    return _stacked(tf, ops.TensorListResize(input_handle=items, size=5))


def _scatter_and_gather(tf, ops, x):
    items = ops.TensorListScatterV2(tensor=x[:2], indices=[3, 0], element_shape=[2], num_elements=5)
    items = ops.TensorListScatterIntoExistingList(input_handle=items, tensor=x[2:], indices=[0, 1])
    return ops.TensorListGather(
        input_handle=items, indices=[3, 0, 1], element_shape=[2], element_dtype="float32"
    )


def _scatter(tf, ops, x):
    return _stacked(tf, ops.TensorListScatter(tensor=x, indices=[5, 0, 2, 1], element_shape=[2]))


def _split_and_concat(tf, ops, x):
    items = ops.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=i64([1, 0, 3]))
    options = {"input_handle": items, "element_dtype": "float32"}
    joined = ops.TensorListConcatV2(element_shape=[-1, 2], leading_dims=i64([]), **options)[0]
    return joined * ops.TensorListConcat(**options)[0]


def _measures(tf):
    ops = tf.raw_ops
    items = ops.TensorListReserve(element_shape=[-1, 3], num_elements=7, element_dtype="int32")
    shape = ops.TensorListElementShape(input_handle=items, shape_type="int64")
    return ops.TensorListLength(input_handle=items), shape


def _optionals(tf):
    ops = tf.raw_ops
    full = ops.OptionalFromValue(components=[tf.constant(ROWS), tf.constant("text")])
    parts = ops.OptionalGetValue(
        optional=full, output_types=["float32", "string"], output_shapes=[[None, 2], []]
    )
    return parts, [ops.OptionalHasValue(optional=each) for each in (full, ops.OptionalNone())]


def _array(tf, size=3, dtype="float32", **options):
    return tf.TensorArray(dtype, size, clear_after_read=False, **options)


def _array_methods(tf):
    rows = _array(tf, 4).unstack(ROWS).write(1, [7.0, 8.0]).identity()
    grown = _array(tf, 0, dynamic_size=True).write(2, ROWS[0])
    parts = _array(tf, 2, infer_shape=False).split(ROWS, [3, 1])
    return [
        [rows.read(3), rows.stack(), rows.gather([1, 1]), rows.concat(), rows.size()],
        [grown.stack(), grown.size(), tf.constant(grown.element_shape.as_list())],
        [parts.read(1), parts.concat()],
        _array(tf).scatter([2, 0], ROWS[:2]).stack(),
        _array(tf, 2, "string").write(0, "a").write(1, "bc").stack(),
        _array(tf, 0, element_shape=[2]).stack(),
    ]


def _empty_list(tf, limit=-1):
    return tf.raw_ops.EmptyTensorList(
        element_shape=-1, max_num_elements=limit, element_dtype="float32"
    )


def _error(name, function):
    return Program(name, function, traced=False)


CASES = [
    Program(
        "push-pop",
        _with_gradients(_push_and_pop),
        covers="EmptyTensorList TensorListPushBack TensorListPopBack TensorListStack",
    ),
    Program(
        "set-get",
        _with_gradients(_set_and_get),
        covers="TensorListFromTensor TensorListGetItem TensorListSetItem TensorListResize",
    ),
    Program(
        "scatter-gather",
        _with_gradients(_scatter_and_gather),
        covers="TensorListScatterV2 TensorListScatterIntoExistingList TensorListGather",
    ),
    Program("scatter", _with_gradients(_scatter), covers="TensorListScatter"),
    Program(
        "split-concat",
        _with_gradients(_split_and_concat),
        covers="TensorListSplit TensorListConcat TensorListConcatV2",
    ),
    Program(
        "measures", _measures, covers="TensorListReserve TensorListLength TensorListElementShape"
    ),
    Program(
        "optionals",
        _optionals,
        covers="OptionalFromValue OptionalGetValue OptionalHasValue OptionalNone",
    ),
    Program("array", _array_methods),
    _error("array-empty", lambda tf: _array(tf, 0).stack()),
    _error("array-write-beyond", lambda tf: _array(tf).write(3, 1.0).stack()),
    _error("array-read-beyond", lambda tf: _array(tf).read(-1)),
    _error("array-dtype", lambda tf: _array(tf).write(0, tf.constant(1)).stack()),
    _error("array-shape", lambda tf: _array(tf).write(0, 1.0).write(1, np.ones(2, "f")).stack()),
    _error("stack-unknown", lambda tf: _stacked(tf, _empty_list(tf))),
    _error(
        "push-full",
        lambda tf: tf.raw_ops.TensorListPushBack(input_handle=_empty_list(tf, 0), tensor=1.0),
    ),
    _error(
        "pop-empty",
        lambda tf: tf.raw_ops.TensorListPopBack(
            input_handle=_empty_list(tf), element_shape=-1, element_dtype="float32"
        ),
    ),
]
