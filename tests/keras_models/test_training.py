"""What a recording cannot show: files, optional packages, and how a step is run."""

import numpy as np
import pytest

import headrace as tf
from tests.keras_models.scenarios import data, dense, weights


def test_a_train_step_runs_no_op_in_numpy():
    layers = tf.keras.layers
    stack = [layers.Embedding(3, 4), layers.Conv1D(4, 2), layers.BatchNormalization()]
    model = tf.keras.Sequential([*stack, layers.LSTM(4), layers.Dropout(0.1), layers.Dense(3)])
    model.compile("adam", tf.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    batches = tf.data.Dataset.from_tensors((np.eye(4, dtype="int32"), [0, 1, 2, 0])).repeat()
    model.fit(batches, steps_per_epoch=3, shuffle=False, verbose=0)
    iterator = iter(batches)
    with tf.profiler.Profile() as profile:
        model.train_function(iterator)
    rows = profile.table(None).splitlines()
    assert any("StatelessWhile" in row for row in rows)
    assert [row for row in rows if " numpy " in row] == []


def test_pandas_gives_what_arrays_give():
    pandas, (x, y) = pytest.importorskip("pandas"), data()
    model = dense(tf)
    loss = model.evaluate(pandas.DataFrame(x), pandas.Series(y), verbose=0)
    assert loss == model.evaluate(x, y[:, None], verbose=0)


@pytest.mark.parametrize("options", [{}, {"update_freq": 1, "write_images": True}])
def test_tensorboard_callback(tmp_path, options):
    board = tf.keras.callbacks.TensorBoard(tmp_path, histogram_freq=1, **options)
    history = dense(tf).fit(*data(), validation_split=0.5, callbacks=[board], verbose=0).history
    for folder, key in (("train", "loss"), ("validation", "val_loss")):
        (path,) = (tmp_path / folder).glob("events.*")
        events = tf.compat.v1.train.summary_iterator(str(path))
        values = {value.tag: value for event in events for value in event.summary.value}
        assert tf.make_ndarray(values["epoch_loss"].tensor) == pytest.approx(history[key][0])
        assert any(tag.endswith("histogram") for tag in values) == (folder == "train")
        assert ("batch_loss" in values) == (folder == "train" and bool(options))


def test_a_checkpoint_holds_the_layers_in_a_list(tmp_path):
    """TensorFlow leaves them out, without a word."""

    class Net(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.stack = [tf.keras.layers.Dense(2)]

        def call(self, x):
            return self.stack[0](x)

    first, second, x = Net(), Net(), data()[0]
    first(x), second(x)
    tf.train.Checkpoint(second).read(tf.train.Checkpoint(first).write(f"{tmp_path}/ckpt"))
    assert weights(second) == weights(first)


def test_a_variable_and_its_wrapper_are_saved_as_one(tmp_path):
    module = tf.Module()
    module.wrapper = tf.keras.Variable([1.0])
    module.plain = module.wrapper.value
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    loaded.plain.assign([2.0])
    assert loaded.wrapper.numpy().tolist() == [2.0]


def test_variables_of_an_inner_function_do_not_make_the_outer_one_trace_again():
    layer, batches = tf.keras.layers.Dense(1), iter([tf.ones([1, 2])])
    inner = tf.function(layer)
    outer = tf.function(lambda: inner(next(batches)))
    assert outer().shape == (1, 1)


def test_nested_arguments_that_differ_get_traces_of_their_own():
    describe = tf.function(lambda x: (repr(tf.nest.map_structure(tf.is_tensor, x)), x))
    a, b = tf.constant(1), tf.constant(2)
    arguments = [(a, b), [a, b], ((a,), b), ((a, b),), (a, 2), {"p": a, "q": b}, {"p": a, "r": b}]
    for argument in arguments * 2:
        text, same = describe(argument)
        assert text == repr(tf.nest.map_structure(tf.is_tensor, argument))
        assert [int(x) for x in tf.nest.flatten(same)] == [1, 2]
    assert describe({"q": a, "p": b})[1] == {"p": 2, "q": 1}


def test_an_optional_from_an_eager_iterator_can_enter_a_graph():
    iterator = iter(tf.data.Dataset.range(7, 8))
    read = tf.function(lambda x: tf.cond(x.has_value(), x.get_value, lambda: np.int64(-1)))
    full, empty = iterator.get_next_as_optional(), iterator.get_next_as_optional()
    assert (read(full), read(empty), tf.function(full.get_value)()) == (7, -1, 7)
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not have a value"):
        empty.get_value()


def test_a_model_can_be_frozen():
    layers = tf.keras.layers
    from tensorflow.python.framework import convert_to_constants

    stack = [layers.Embedding(3, 2), layers.BatchNormalization(), layers.LSTM(2)]
    model, x = tf.keras.Sequential(stack), tf.constant([[0, 2, 1]])
    expected, offset = model(x).numpy() + 1, tf.constant(1.0)
    traced = tf.function(lambda x: model(x) + offset).get_concrete_function(x)
    frozen, graph_def = convert_to_constants.convert_variables_to_constants_v2_as_graph(traced)
    model.set_weights([np.zeros_like(each) for each in model.get_weights()])
    np.testing.assert_allclose(frozen(x)[0], expected, rtol=1e-6)
    assert [node.name for node in graph_def.node if node.op == "Placeholder"] == ["x"]
    assert not any("Variable" in node.op or "Resource" in node.op for node in graph_def.node)


def test_split_dataset_unbatches_only_what_is_batched():
    rows = tf.data.Dataset.from_tensor_slices(np.arange(16).reshape(8, 2))
    for dataset, shape in ((rows, [2]), (rows.batch(2), [2, 2]), (rows.batch(2).take(4), [2, 2])):
        left, right = tf.keras.utils.split_dataset(dataset, 0.75)
        assert [*next(iter(left)).shape] == shape
        assert np.concatenate([*left, *right], None).tolist() == [*range(16)]
