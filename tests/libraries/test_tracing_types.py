"""Objects that say, by `__tf_tracing_type__`, which calls share a trace."""

import pytest

import headrace as tf


class AtMost(tf.types.experimental.TraceType):
    def __init__(self, limit):
        self.limit = limit

    def is_subtype_of(self, other):
        return self.limit <= other.limit

    def most_specific_common_supertype(self, others):
        return None

    def placeholder_value(self, placeholder_context):
        return self.limit

    def __eq__(self, other):
        return self.limit == other.limit

    def __hash__(self):
        return self.limit


class Size:
    def __init__(self, size):
        self.size = size

    def __tf_tracing_type__(self, context):
        return AtMost(self.size)


def test_a_subtype_uses_the_trace_of_its_supertype():
    function = tf.function(lambda sizes, x: sizes[0] + x)
    assert [int(function([Size(n)], tf.constant(0))) for n in (2, 2, 1, 3, 2)] == [2, 2, 2, 3, 2]
    assert function.experimental_get_tracing_count() == 2
    assert function([Size(1)], 10) == 11
    concrete = function.get_concrete_function([Size(2)], tf.constant(0))
    assert concrete([Size(1)], 5) == 7
    with pytest.raises(TypeError, match="'sizes' must be"):
        concrete([Size(4)], 5)


def test_a_type_that_passes_tensors_is_refused(monkeypatch):
    monkeypatch.setattr(AtMost, "to_tensors", lambda self, value: [tf.constant(value.size)])
    with pytest.raises(NotImplementedError, match="passes tensors"):
        tf.function(lambda size: size)(Size(1))
