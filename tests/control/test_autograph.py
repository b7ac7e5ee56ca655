"""Converted functions give on tensors what Python gives on numbers."""

import collections
import contextlib
import functools
import traceback

import numpy as np
import pytest

import headrace as tf

TOTAL = 0
Pair = collections.namedtuple("Pair", "low high")


def branches(x):
    if x > 5:
        y = x * 2
    elif x > 2:
        unused = "only here"  # noqa: F841
        y = x + 1
    else:
        y = -x
    return y


def early_returns(x):
    if x < 0:
        return x - 1
    y = x * 3
    if y > 4:
        if y > 20:
            return y
        z = y + 1
    else:
        z = y - 1
    return z * 2


def return_under_python_condition(x, flag=True):
    if flag:
        if x > 2:
            if x > 4:
                return x
            x += 10
        return -x
    raise AssertionError("not reached")


def break_and_continue(x):
    total = 0
    for i in range(x):
        if i % 2 == 0:
            continue
        if i > 5:
            break
        total += i
    return total


def loop_else(x):
    for i in range(x):
        if i == 4:
            found = i
            break
    else:
        found = -1
    return found


def nested_loops_with_return(x):
    for i in range(x):
        j = 0
        while j < i:
            j += 1
            if i * j == 6:
                return Pair(i, j)
    return Pair(-1, x)


def endless(x):
    while True:
        x += 3
        if x % 5 == 0:
            return x


def endless_with_break(x):
    steps = 0
    while True:
        steps += 1
        x -= 2
        if x < 0:
            break
    return steps, x


def tensor_break_in_python_loop(x):
    for step in [1, 2, 3, 4]:
        x += step
        if x > 7:
            break
    return x


def logic(x):
    return (x > 1 and x < 6) or not x < 9, x if x > 3 else -x, 0 <= x < 4 < 5


def short_circuit(x):
    return x != 0 and 12 // x > 2


def walrus(x):
    total = 0
    while (x := x - 2) > 0:
        total += x
    return total, x


def attributes_and_items(x):
    holder = collections.UserDict()
    holder.count, table = x * 0, {"sum": x * 0}
    for i in range(x):
        table["sum"] += i
        if i > 1:
            holder.count += 1
    return holder.count, table


def closures(x):
    def current():
        return y

    def bump():
        nonlocal z
        if z > 3:
            z += 100

    y, z = x, x
    if x > 2:
        y = x * 7
    bump()
    return current(), z


def global_variable(x):
    global TOTAL
    TOTAL = x
    if x > 2:
        TOTAL += 1
    result, TOTAL = TOTAL, 0
    return result


def with_and_try(x):
    for i in range(x):
        with contextlib.nullcontext():
            try:
                if i == 2:
                    continue
                x += 1
            except KeyError:
                x = 0
            else:
                x += 10
            finally:
                x += 100
    return x


def match_statement(x, mode=("scale", 3)):
    match mode:
        case ("scale", int(factor)) if factor > 1:
            if x > 2:
                return x * factor
        case _:
            return x * 0
    return x


def builtins(x):
    return abs(x), min(x, 3), max([x, 4, 2]), int(float(x) * 1.5)


def called(x):
    shift = functools.partial(lambda a, b: a if a > b else b, 3)
    return Child()(x), shift(x), [branches(x + k) for k in range(2)]


class Base:
    def step(self, x):
        if x > 3:
            x -= 3
        return x


class Child(Base):
    __scale = 2

    def __call__(self, x):
        self.__seen = __local = x
        if x > 0:
            __local = super().step(x) * self.__scale
            self.__seen = __local + 1
        return __local, self.__seen


FUNCTIONS = [
    branches, early_returns, return_under_python_condition, break_and_continue, loop_else,
    nested_loops_with_return, endless, endless_with_break, tensor_break_in_python_loop, logic,
    short_circuit, walrus, attributes_and_items, closures, global_variable, with_and_try,
    match_statement, builtins, called,
]  # fmt: skip


def plain(structure):
    return tf.nest.map_structure(lambda leaf: np.asarray(leaf).item(), structure)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_agrees_with_python(function):
    traced = tf.function(function, input_signature=[tf.TensorSpec([], tf.int32)])
    for x in range(-1, 10):
        expected = function(x)
        assert tf.autograph.to_graph(function)(x) == expected
        assert plain(traced(x)) == expected, x


def test_loops_over_tensors():
    @tf.function(input_signature=[tf.TensorSpec([None, 2]), tf.TensorSpec([None])])
    def weighted(rows, weights):
        total = tf.zeros([2])
        results = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        for index, (row, weight) in enumerate(zip(rows, weights, strict=False)):
            total += row * weight
            results = results.write(index, total)
        for row in rows:
            last = row
        return results.stack(), last, len(rows), len(results)

    stacked, last, *lengths = weighted([[1.0, 2], [3, 4], [5, 6]], [2.0, 10])
    assert stacked.numpy().tolist() == [[2, 4], [32, 44]]
    assert (last.numpy().tolist(), plain(lengths)) == ([5, 6], [3, 2])


def test_loop_options():
    @tf.function
    def grow(n):
        values = tf.zeros([0], tf.int32)
        for i in tf.range(n):
            tf.autograph.experimental.set_loop_options(
                maximum_iterations=3, shape_invariants=[(values, tf.TensorShape([None]))]
            )
            values = tf.concat([values, [i]], 0)
        return values

    assert grow(tf.constant(9)).numpy().tolist() == [0, 1, 2]


def test_types_can_plug_into_for():
    class Countdown:
        left = tf.Variable(4)

        def _traced_iterator(self):
            def advance():
                value = self.left.assign_sub(1) + 0
                return value >= 0, lambda: value

            return advance

    @tf.function
    def digits():
        number = 0
        for digit in Countdown():
            number = number * 10 + digit
        return number

    assert int(digits()) == 3210


def test_assert_and_print(capsys):
    @tf.function
    def checked(x):
        print("tracing")
        assert x > 0, "x must be positive"
        return x

    assert int(checked(tf.constant(1))) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be positive"):
        checked(tf.constant(0))
    assert capsys.readouterr().out == "tracing\n"


def one_sided(x):
    if x > 0:
        y = x
    return y


def missing_return(x):
    if x > 0:
        return x


def mixed_dtypes(x):
    y = 1.5
    if x > 0:
        y = x
    return y


def changing_dtype(x):
    for _ in tf.range(3):
        x = tf.cast(x, tf.float32)
    return x


def changing_shape(x):
    for _ in tf.range(3):
        x = tf.stack([x, x])
    return x


def starts_as_none(x):
    best = None
    for i in tf.range(x):
        best = i if best is None else best + i
    return best


def appends(x):
    items = []
    for i in tf.range(x):
        items += [i]
    return items


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (one_sided, ValueError, "'y' must also be initialized in the else branch"),
        (missing_return, ValueError, "return value is None in one branch"),
        (mixed_dtypes, TypeError, "'y' must have the same dtype"),
        (changing_dtype, TypeError, "'x' enters the loop"),
        (changing_shape, ValueError, "shape_invariants"),
        (starts_as_none, ValueError, "'best' must be defined before the loop"),
        (appends, TypeError, "TensorArray"),
    ],
)
def test_errors_name_the_variable(function, error, message):
    with pytest.raises(error, match=message):
        tf.function(function)(tf.constant(1))


def test_tracebacks_show_the_users_lines():
    def fails(x):
        for _ in tf.range(2):
            if x > 0:
                raise KeyError("here")

    with pytest.raises(KeyError) as caught:
        tf.function(fails)(tf.constant(1))
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.filename, last.name, last.line) == (__file__, "fails", 'raise KeyError("here")')


def test_other_syntax_keeps_working():
    def everything(a, /, b=2, *rest, scale: int = 3, **named):
        """Docstring."""
        import math as m

        def numbers():
            for k in range(3):
                if k:
                    yield k

        if a:
            typed: int = m.floor(2.5)

            class Local:
                value = 1 if a else 2

            seen = sorted(locals())
            evaluated = eval("b + scale")
        for _ in range(2):
            try:
                raise ExceptionGroup("group", [KeyError()])
            except* KeyError:
                b += 1
        first, *others = numbers()
        del rest
        return (
            f"{typed if a else 0:>{scale}}",
            Local.__qualname__,
            seen,
            evaluated,
            b,
            others,
            first,
        )

    assert tf.autograph.to_graph(everything)(1) == everything(1)


def test_finally_and_suppressed_exceptions():
    def cancelled():
        for k in range(3):
            try:
                try:
                    if k == 0:
                        return "early"
                finally:
                    if k == 0:
                        raise KeyError
            except KeyError:
                pass
            with contextlib.suppress(ZeroDivisionError):
                return 4 // (k * (k - 1))

    assert tf.autograph.to_graph(cancelled)() == cancelled() == 2


def test_lambdas_on_one_line():
    low, high = (lambda x: x if x < 3 else 3), (lambda x: lambda x: x if x > 3 else 3)
    assert plain([tf.function(f)(tf.constant(5)) for f in (low, high(0))]) == [3, 5]


def test_function_without_source_still_traces():
    namespace = {}
    exec("def double(x):\n    if True:\n        return x * 2", namespace)
    assert int(tf.function(namespace["double"])(tf.constant(4))) == 8


def test_wrapped_methods_are_converted():
    class Clip(tf.Module):
        @tf.Module.with_name_scope
        def __call__(self, x):
            return x if x > 0 else 0

    assert int(tf.function(lambda x: Clip()(x))(tf.constant(-2))) == 0


def test_do_not_convert():
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(tf.autograph.experimental.do_not_convert(branches))(tf.constant(1))


def test_to_code_and_verbosity(capsys):
    assert "ag__.if_statement(x > 5" in tf.autograph.to_code(branches)
    tf.autograph.set_verbosity(1)
    try:
        tf.function(lambda: tf.autograph.trace("traced"))()
    finally:
        tf.autograph.set_verbosity(0)
    captured = capsys.readouterr()
    assert "<lambda>" in captured.err
    assert captured.out == "traced\n"
