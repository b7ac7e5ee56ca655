"""Models that either framework can write and check. The files in `written/` came from here.

    python -m tests.saved_models.models write tensorflow|headrace FOLDER
    python -m tests.saved_models.models check tensorflow|headrace FOLDER

Files that a release of headrace wrote are never rewritten: every later one must open them.
"""

import collections
import contextlib
import importlib
import sys
import tempfile
from pathlib import Path

import numpy as np

Pair = collections.namedtuple("Pair", "low high")
X = np.array([[1.0, 2.0], [3.0, -4.0]], np.float32)


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def make_objects(tf, vocabulary):
    @tf.custom_gradient
    def steep(x):
        y = x * 2
        return y, lambda upstream: upstream * y

    class Counter(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name="counter")

        def _initialize(self):
            tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=7)

    class Tally(tf.saved_model.experimental.TrackableResource):
        """Its state is saved by its own two methods."""

        def _create_resource(self):
            handle = tf.raw_ops.VarHandleOp(dtype=tf.int32, shape=[], shared_name="tally")
            if not tf.executing_eagerly():  # TensorFlow reads the state before it restores it.
                is_set = tf.raw_ops.VarIsInitializedOp(resource=handle)
                zero = lambda: tf.raw_ops.AssignVariableOp(resource=handle, value=0)  # noqa: E731
                tf.cond(is_set, tf.no_op, zero)
            return handle

        def _initialize(self):
            pass

        def _serialize_to_tensors(self):
            return {
                "count": tf.raw_ops.ReadVariableOp(resource=self.resource_handle, dtype=tf.int32)
            }

        def _restore_from_tensors(self, restored_tensors):
            value = restored_tensors["count"]
            return tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=value)

    class Model(tf.Module):
        def __init__(self):
            self.layers = [{"w": tf.Variable(X, name="w")}, 3, (tf.Variable([1.0, 1.0], name="b"),)]
            self.calls = tf.Variable(0, dtype=tf.int64, trainable=False)
            self.any_length = tf.Variable([1], shape=[None], trainable=False)
            self.names = tf.constant(["größe", "b"])
            self.vocabulary = tf.saved_model.Asset(vocabulary)
            self.counter, self.tally = Counter(), Tally()
            self.counter._initialize()
            self.tally._restore_from_tensors({"count": 30})

        @tf.function
        def __call__(self, x, training=False, *, scale=1):
            self.calls.assign_add(1)
            y = (x @ self.layers[0]["w"] + self.layers[2][0]) * scale
            return -y if training else y

        @tf.function(input_signature=[tf.TensorSpec([None, 2], name="rows")])
        def serve(self, rows):
            y = self(rows)
            return {"y": y, "name": tf.gather(self.names, tf.argmax(y, 1))}

        @tf.function(input_signature=[{"a": tf.TensorSpec([2])}, tf.SparseTensorSpec([2, 2])])
        def nested(self, named, sparse):
            return Pair(named["a"], [None, tf.sparse.transpose(sparse)])

        @tf.function(input_signature=[tf.TensorSpec([None])])
        def custom(self, x):
            return steep(x)

        @tf.function(input_signature=[])
        def state(self):
            count = tf.raw_ops.ReadVariableOp(resource=self.counter.resource_handle, dtype=tf.int32)
            tally = tf.raw_ops.ReadVariableOp(resource=self.tally.resource_handle, dtype=tf.int32)
            return count + tally, self.vocabulary.asset_path

    model = Model()
    for options in ({}, {"training": True}, {"scale": 2}):
        model.__call__.get_concrete_function(tf.TensorSpec([None, 2]), **options)
    model.bare = model.__call__.get_concrete_function(tf.TensorSpec([1, 2]))
    return model


def write_objects(tf, folder):
    with tempfile.TemporaryDirectory() as temporary:
        Path(temporary, "words.txt").write_text("a\nb\n")
        model = make_objects(tf, f"{temporary}/words.txt")
        tf.saved_model.save(model, folder, {"serving_default": model.serve, "state": model.state})


def check_objects(tf, folder):
    model, y = tf.saved_model.load(folder), X @ X + 1
    close(model(X), y)
    close(model(X, True), -y)
    close(model(x=X, scale=2), 2 * y)
    close(model.bare(tf.constant(X[:1])), y[:1])
    served = model.signatures["serving_default"](rows=tf.constant(X))
    close(served["y"], y)
    assert served["name"].numpy().tolist() == ["größe".encode(), b"b"]
    assert int(model.calls) == 5
    assert [model.layers[0]["w"].name, model.layers[1], model.calls.trainable] == [
        "w:0",
        None,
        False,
    ]
    assert model.any_length.shape.as_list() == [None]
    low, (nothing, sparse) = result = model.nested({"a": X[0]}, tf.sparse.from_dense(X))
    assert (result._fields, nothing) == (Pair._fields, None)
    close(low, X[0])
    close(tf.sparse.to_dense(sparse), X.T)
    with tf.GradientTape(persistent=True) as tape:
        x = tf.constant(X[0])
        tape.watch(x)
        outputs = model(X), model.custom(x)
    close(tape.gradient(outputs[0], model.layers[0]["w"]), X.T @ np.ones((2, 2)))
    close(tape.gradient(outputs[1], x), 2 * X[0])
    count, path = model.state()
    assert (int(count), Path(path.numpy().decode()).read_text()) == (37, "a\nb\n")
    check_objects_in_session(tf.compat.v1, folder)
    return model


def check_objects_in_session(v1, folder):
    with v1.Graph().as_default(), v1.Session() as session:
        signatures = v1.saved_model.load(session, ["serve"], folder).signature_def
        serving, state = signatures["serving_default"], signatures["state"]
        close(session.run(serving.outputs["y"].name, {serving.inputs["rows"].name: X}), X @ X + 1)
        count, path = session.run([state.outputs[f"output_{i}"].name for i in range(2)])
        assert (count, Path(path.decode()).read_text()) == (37, "a\nb\n")


def write_graph(tf, folder):
    v1 = tf.compat.v1
    with (
        tempfile.TemporaryDirectory() as temporary,
        contextlib.chdir(temporary),
        v1.Graph().as_default(),
        v1.Session() as session,
    ):
        Path("words.txt").write_text("a\nb\n")
        path = tf.constant("words.txt", name="path")
        kept = v1.Variable("", name="kept", collections=[], trainable=False)
        x, w = v1.placeholder(tf.float32, [None, 2], "x"), v1.get_variable("w", initializer=X)
        y = tf.matmul(x, w, name="y")
        v1.add_to_collection("train", v1.train.GradientDescentOptimizer(0.5).minimize(y))
        v1.add_to_collection("sizes", 3)
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(folder)
        signature = v1.saved_model.predict_signature_def(
            {"rows": x}, {"y": y, "path": kept.value()}
        )
        init_op = tf.group(kept.assign(path))
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"f": signature}, [path], main_op=init_op
        )
        builder.add_meta_graph(["train"], strip_default_attrs=True)
        builder.save()


def check_graph(tf, folder):
    v1, model = tf.compat.v1, tf.saved_model.load(folder, ["serve"])
    with tf.GradientTape() as tape:
        result = model.signatures["f"](rows=tf.constant(X))
    close(result["y"], X @ X)
    assert Path(result["path"].numpy().decode()).read_text() == "a\nb\n"
    (w,) = [variable for variable in model.variables if variable.trainable]
    close(tape.gradient(result["y"], w), X.T @ np.ones((2, 2)))
    w.assign(2 * X)
    close(model.prune("x:0", "y:0")(tf.constant(X)), 2 * X @ X)
    with v1.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["train"], folder, import_scope="m")
        session.run(v1.get_collection("train"), {"m/x:0": X})
        close(session.run(v1.trainable_variables()[0]), X - 0.5 * X.T @ np.ones((2, 2)))
        assert v1.get_collection("sizes") == [3]
    return model


MODELS = {"objects": (write_objects, check_objects), "graph": (write_graph, check_graph)}

if __name__ == "__main__":
    action, module, root = *sys.argv[1:3], Path(sys.argv[3]).resolve()
    for name, (write, check) in MODELS.items():
        (write if action == "write" else check)(importlib.import_module(module), f"{root}/{name}")
