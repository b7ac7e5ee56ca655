"""Restores that reach objects which are attached later."""

import collections
import copy
import json
import pickle
import weakref

import pytest

import headrace as tf

v1 = tf.compat.v1
Pair = collections.namedtuple("Pair", "left right")


def module(**attributes):
    made = tf.Module()
    for name, value in attributes.items():
        setattr(made, name, value)
    return made


def variables(*values):
    return [tf.Variable(float(value)) for value in values]


def floats(items):
    return [float(item) for item in items]


@pytest.fixture
def restore(tmp_path):
    def run(saved, fresh):
        return tf.train.Checkpoint(fresh).read(tf.train.Checkpoint(saved).write(tmp_path / "c"))

    return run


def test_a_list_with_two_names_stays_one_list(restore):
    full, empty = variables(1, 2), []
    model = module(a=empty, inner=module(b=empty))
    status = restore(module(a=full, inner=module(b=full)), model)
    model.inner.b.append(tf.Variable(0.0))
    model.a += variables(0)
    status.assert_consumed()
    assert model.a is model.inner.b
    assert floats(model.a) == floats(empty) == [1, 2]


def test_items_added_through_an_older_reference(restore):
    layers = []
    model = module(layers=layers)
    status = restore(module(layers=variables(1)), model)
    layers.append(tf.Variable(0.0))
    with pytest.raises(ValueError, match="did not get their values"):
        status.assert_consumed()
    assert floats(model.trainable_variables) == [1]
    status.assert_consumed()


def test_containers_in_containers(restore):
    saved = module(
        pair=Pair(variables(1), (variables(2),)),
        ordered=collections.OrderedDict(x=tf.Variable(3.0)),
        groups={"g": variables(4)},
    )
    model = module(pair=Pair([], ([],)), ordered=collections.OrderedDict(), groups={})
    status = restore(saved, model)
    model.pair.left.append(tf.Variable(0.0))
    model.pair.right[0].append(tf.Variable(0.0))
    model.ordered["x"] = tf.Variable(0.0)
    model.groups.setdefault("g", []).append(tf.Variable(0.0))
    assert sorted(floats(model.variables)) == [1, 2, 3, 4]
    status.assert_consumed()


def test_a_waiting_container_behaves_as_a_plain_one(restore):
    model = module(items=[], named={"k": 1})
    restore(module(items=variables(1), named={"v": tf.Variable(1.0)}), model)
    model.items.append(1)
    model.items.extend(model.items)
    assert [0] + model.items == [0, 1, 1]  # noqa: RUF005
    assert json.dumps([model.items, model.named]) == '[[1, 1], {"k": 1}]'
    assert tf.nest.map_structure(str, [model.items, model.named]) == [["1", "1"], {"k": "1"}]
    for each in (copy.deepcopy(model.items), pickle.loads(pickle.dumps(model.items))):
        assert type(each) is list and each == [1, 1]


def test_a_checkpoint_of_names_reaches_later_variables(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        session.run(
            [v1.get_variable(n, initializer=x).initializer for n, x in (("x", 3.0), ("y", 4.0))]
        )
        path = v1.train.Saver().save(session, str(tmp_path / "c"))
    model = module(x=tf.Variable(0.0, name="x"))
    tf.train.Checkpoint(weakref.ref(model)).read(path)
    model.x.assign_add(10)
    model.inner = module(x=model.x)
    model.inner.y = tf.Variable(0.0, name="y")
    assert floats([model.x, model.inner.y]) == [13, 4]


def test_python_state(restore, tmp_path):
    class Note(tf.train.experimental.PythonState):
        text = b""

        def serialize(self):
            return self.text

        def deserialize(self, string_value):
            self.text = string_value

    saved, model = module(note=Note()), module()
    saved.note.text = b"a\0"
    restore(saved, model)
    model.note = Note()
    assert model.note.text == b"a\0"
    with pytest.raises(NotImplementedError, match="only an eager checkpoint"):
        tf.function(tf.train.Checkpoint(saved).write)(str(tmp_path / "d"))
