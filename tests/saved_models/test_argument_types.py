"""Saved functions whose arguments are variables or values of registered types."""

import numpy as np
import pytest

import headrace as tf
from headrace._engine.core import specs
from headrace._engine.tracking import revived


class Tagged(tf.experimental.ExtensionType):
    __name__ = "tests.Tagged"
    values: tf.Tensor
    tag: str


def reloaded(module, folder):
    tf.saved_model.save(module, folder)
    return tf.saved_model.load(folder)


def test_a_saved_function_takes_any_variable_of_the_type(tmp_path):
    module, other = tf.Module(), tf.Variable([0.0, 0.0])
    module.own = tf.Variable([1.0, 2.0])
    module.add = tf.function(lambda variable, x: variable.assign_add(x) * module.own)
    module.add(module.own, tf.ones(2)), module.add(other, tf.ones(2))
    first = reloaded(module, tmp_path / "first")
    for loaded in (first, reloaded(first, tmp_path / "second")):
        assert len(loaded.add.concrete_functions) == 1
        given = tf.Variable([4.0, 5.0])
        with tf.GradientTape() as tape:
            result = loaded.add(given, [1.0, 1.0])
        np.testing.assert_array_equal([result, given, loaded.own], [[10, 18], [5, 6], [2, 3]])
        np.testing.assert_array_equal(tape.gradient(result, given), [2, 3])
        np.testing.assert_array_equal(loaded.add(loaded.own, [0.0, 0.0]), [4, 9])
        for wrong in (tf.Variable([1.0]), tf.ones(2)):
            with pytest.raises(ValueError, match="Could not find matching"):
                loaded.add(wrong, [1.0, 1.0])


def test_a_concrete_function_of_a_variable_is_no_signature(tmp_path):
    module, variable = tf.Module(), tf.Variable(1.0)
    module.double = tf.function(lambda v: v * 2).get_concrete_function(variable)
    loaded = reloaded(module, tmp_path)
    assert (loaded.double(tf.Variable(4.0)), len(loaded.signatures)) == (8, 0)
    with pytest.raises(ValueError, match="cannot take a variable"):
        tf.saved_model.save(loaded, tmp_path, signatures=loaded.double)


def test_extension_types(tmp_path, monkeypatch):
    module = tf.Module()
    module.double = tf.function(lambda x: Tagged(x.values * 2, x.tag + "!"))
    module.double(Tagged([1.0], "a"))
    assert reloaded(module, tmp_path).double(Tagged([3.0], "a")) == Tagged([6.0], "a!")
    monkeypatch.delitem(specs._NAME_TO_TYPE_SPEC, "tests.Tagged.Spec")
    with pytest.raises(NotImplementedError, match="Import the module that defines it"):
        tf.saved_model.load(tmp_path).double(Tagged([3.0], "a"))


def test_a_type_without_a_name_is_refused(tmp_path):
    class Nameless(tf.experimental.ExtensionType):
        values: tf.Tensor

    module = tf.Module()
    module.make = tf.function(lambda: Nameless(1.0), input_signature=[])
    with pytest.raises(NotImplementedError, match="__name__"):
        tf.saved_model.save(module, tmp_path)


def test_a_registered_class_is_revived(tmp_path, monkeypatch):
    class Counter(tf.Module):
        pass

    monkeypatch.setattr(revived, "_registered", {})
    load = tf.__internal__.saved_model.load
    version = load.VersionedTypeRegistration(lambda proto: Counter(), 2, 1, 2)
    load.register_revived_type("counter", lambda obj: isinstance(obj, Counter), [version])
    module = Counter()
    module.count = tf.Variable(3)
    loaded = reloaded(module, tmp_path)
    assert (type(loaded), loaded.count) == (Counter, 3)
    revived._registered["counter"][1][0] = version._replace(version=1)  # Too old for the file.
    assert type(tf.saved_model.load(tmp_path)) is not Counter


def test_a_wrapper_of_a_variable_describes_itself(tmp_path):
    class Wrapper(tf.__internal__.tracking.DelegatingTrackableMixin, tf.Module):
        dtype, shape = tf.float32, tf.TensorShape([])
        handle = property(lambda self: self._trackable.handle)

        def _should_act_as_resource_variable(self):
            pass

        def _export_to_saved_model_graph(self, *args, **kwargs):
            return self._trackable._export_to_saved_model_graph(*args, **kwargs)

        def _write_object_proto(self, proto, options):
            self._trackable._write_object_proto(proto, options)
            proto.variable.name = "renamed"

    module, inner = tf.Module(), tf.Variable(2.0)
    module.wrapper, module.read = Wrapper(inner), tf.function(lambda: inner * 2, input_signature=[])
    loaded = reloaded(module, tmp_path)
    assert (loaded.wrapper.name, loaded.wrapper.assign(3.0), loaded.read()) == ("renamed:0", 3, 6)
