import numpy as np

from tests.op_table.case import OpCase, Program, f32, i32, normal


def formatted(*inputs, summarize=3, id):
    attrs = {"template": " ".join(["%s"] * len(inputs)), "summarize": summarize}
    return OpCase("StringFormat", list(inputs), attrs=attrs, id=id)


def passing_assertions(tf):
    d, x = tf.debugging, tf.constant([[1.0, 2.0]])
    d.assert_equal(x, x), d.assert_none_equal(x, 0.0), d.assert_near(x, x + 1e-7)
    d.assert_less(x, 3.0), d.assert_less_equal(x, 2.0)
    d.assert_greater(x, 0.0), d.assert_greater_equal(x, 1.0)
    d.assert_positive(x), d.assert_negative(-x), d.assert_non_negative(x), d.assert_non_positive(-x)
    d.assert_rank(x, 2), d.assert_rank_at_least(x, 1), d.assert_rank_in(x, [0, 2])
    d.assert_shapes([(x, ("N", "M")), (x[0], ("M",)), (x, (..., 2))])
    (
        d.assert_scalar(1),
        d.assert_type(x, tf.float32),
        d.assert_integer(1),
        d.assert_proper_iterable([x]),
    )
    d.Assert(True, [x])
    return d.assert_all_finite(x, "x"), d.is_numeric_tensor(x), d.assert_same_float_dtype([x]).name


def callbacks(tf):
    x = tf.constant([1.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.py_function(lambda a, n: a * a * float(n), [x, 3.0], tf.float32)
    pair = tf.numpy_function(lambda a: (a.sum(), np.int64(len(a))), [x], [tf.float32, tf.int64])
    text = tf.numpy_function(
        lambda s: np.array([s.item() if hasattr(s, "item") else s], object),
        [tf.constant("hi")],
        tf.string,
        stateful=False,
    )
    return y, tape.gradient(y, x), pair, text


def numerics_checked(tf):
    tf.debugging.enable_check_numerics()
    try:
        return tf.function(lambda x: tf.math.log(x) + 1.0)(tf.constant(-1.0))
    finally:
        tf.debugging.disable_check_numerics()


CASES = [
    formatted(
        f32(0.1), f32([1 / 3, 1e-8, 2e10, np.nan, -np.inf]), np.array([1 / 3, 0.5]), id="floats"
    ),
    formatted(np.arange(24, dtype=np.int32).reshape(2, 4, 3), summarize=1, id="cut"),
    formatted(np.arange(9), np.array([True, False]), i32([]), summarize=-1, id="whole"),
    formatted(np.array(b"a b", object), np.array([b"x", b'"'], object), id="strings"),
    OpCase("CheckNumerics", normal(3), attrs={"message": "m"}),
    OpCase("CheckNumericsV2", f32([1, np.inf]), attrs={"message": "m"}),
    OpCase("Assert", np.array(False), [i32([1, 2])]),
    Program("assertions", passing_assertions),
    Program("assert_equal-fails", lambda tf: tf.debugging.assert_equal([1, 2], [1, 3])),
    Program("assert_rank-fails", lambda tf: tf.debugging.assert_rank([1, 2], 2)),
    Program(
        "assert_shapes-fails", lambda tf: tf.debugging.assert_shapes([([1], "N"), ([1, 2], "N")])
    ),
    Program("callbacks", callbacks, covers="PyFunc PyFuncStateless EagerPyFunc"),
    Program("check-numerics-everywhere", numerics_checked),
    Program("timestamp", lambda tf: tf.timestamp() > 1e9, covers="Timestamp"),
]

TESTED_ELSEWHERE = dict.fromkeys(["Print", "PrintV2"], "tests/test_printing.py")
