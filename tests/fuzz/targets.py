"""The readers. Each target writes good files, and returns a function that damages and reads them.

That function yields its steps. `Run` marks a step that executes what was read: a damaged program
may rightly loop for ever, or ask for any amount of memory.
"""

import contextlib
import gzip
import io
import struct
from pathlib import Path

import numpy as np
from google.protobuf import text_format

import headrace as tf
from headrace._cli import show
from headrace._engine.formats import protos
from headrace._engine.formats.checkpoints import bundle, table
from headrace._engine.formats.checksums import masked_crc
from headrace._engine.formats.message_files import read_graph_def
from tests.fuzz.mutations import NUMBERS, damaged, mutated_bytes, mutated_message, mutated_text
from tests.saved_models import models

TESTS = Path(__file__).parents[1]
TARGETS = {}
X = models.X
v1 = tf.compat.v1


class Run:
    def __init__(self, step):
        self.step = step


def target(function):
    TARGETS[function.__name__] = function
    return function


def _with_block_checksums(data, original):
    """A damaged table, in which the blocks of the original one pass their checks again."""
    handles = table.read_varints(original, len(original) - 48, 4)[0]
    index = table._entries(table._block_at(original, *handles[2:]))
    data = bytearray(data)
    for offset, size in [handles[2:], *(table.read_varints(h, 0, 2)[0] for _, h in index)]:
        end = offset + size + 1
        data[end : end + 4] = struct.pack("<I", masked_crc(bytes(data[offset:end])))
    return bytes(data)


def _read_all(prefix):
    yield lambda: tf.train.list_variables(prefix)
    with contextlib.suppress(tf.errors.OpError):
        reader = tf.train.load_checkpoint(prefix)
        yield reader.debug_string
        for key in reader.get_variable_to_shape_map():
            yield lambda key=key: reader.get_tensor(key)


@target
def bundles():
    parts = [("a", X, tf.float32, ""), ("s", np.array([b"ab", b""], object), tf.string, "")]
    parts += [("p", X, tf.float32, f"4 2 {start},2:-") for start in (0, 2)]
    bundle.write_parts("c", [*parts, ("e", np.zeros([0, 2], bool), tf.bool, "")])
    index, values = Path("c.index"), Path("c.data-00000-of-00001")
    good_index, good_values = index.read_bytes(), values.read_bytes()

    def attempt(rng):
        entries, kind = table.read_table(good_index), rng.randrange(6)
        key = rng.choice(sorted(entries))
        cls = protos.BundleEntryProto if key else protos.BundleHeaderProto
        entries[key] = damaged(rng, cls.FromString(entries[key]))
        raw = mutated_bytes(rng, good_index)
        choices = [good_index, raw, _with_block_checksums(raw, good_index)]
        index.write_bytes(choices[kind] if kind < 3 else table.table_bytes(entries))
        values.write_bytes(good_values if kind else mutated_bytes(rng, good_values))
        yield from _read_all("c")
        yield lambda: tf.raw_ops.RestoreV2(
            prefix="c", tensor_names=["p"], shape_and_slices=["4 2 1,2:-"], dtypes=[tf.float32]
        )

    return attempt


@target
def old_checkpoints():
    header, entries = protos.SavedTensorSlices(), {}
    for name, starts, value in [("a", [0], X), ("p", [0, 2], X), ("s", [0], [["ab"], [""]])]:
        data = tf.make_tensor_proto(value)
        meta = header.meta.tensor.add(name=name, type=data.dtype, shape=data.tensor_shape)
        meta.shape.dim[0].size *= len(starts)
        for start in starts:
            extent = [{"start": start, "length": 2}, {}]
            part = {"name": name, "slice": {"extent": extent}, "data": data}
            entries[f"{name}{start}".encode()] = protos.SavedTensorSlices(data=part)
    entries[b""] = header
    good = table.table_bytes({key: each.SerializeToString() for key, each in entries.items()})
    Path("old").write_bytes(good)
    assert tf.train.load_variable("old", "p").shape == (4, 2)

    def attempt(rng):
        entries = table.read_table(good)
        key = rng.choice([b"", *entries])
        entries[key] = damaged(rng, protos.SavedTensorSlices.FromString(entries[key]))
        Path("old").write_bytes(table.table_bytes(entries))
        yield from _read_all("old")

    return attempt


def _damage_object_graph(rng, prefix, parts):
    def changed(key, value):
        if key != "_CHECKPOINTABLE_OBJECT_GRAPH":
            return value
        return np.array(damaged(rng, protos.TrackableObjectGraph.FromString(value.item())), object)

    with open(bundle.data_path(prefix, 0, 1), "wb") as file:  # Spares the flushes of a real save.
        entries = bundle._write_data(file, [(k, changed(k, v), *rest) for k, v, *rest in parts])
    entries[b""] = protos.BundleHeaderProto(num_shards=1).SerializeToString()
    Path(f"{prefix}.index").write_bytes(table.table_bytes(entries))


@target
def object_checkpoints():
    def objects():
        weight, optimizer = tf.Variable(X), v1.train.MomentumOptimizer(0.1, 0.9)
        optimizer.apply_gradients([(tf.constant(X), weight)])
        words = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
        return tf.train.Checkpoint(o=optimizer, all=[weight, {"b": tf.Variable(1)}], words=words)

    parts = list(tf.train.load_checkpoint(objects().write("c")).parts())

    def restore_late():
        root = tf.train.Checkpoint()
        root.read("c").expect_partial()
        root.all = [tf.Variable(X)]

    def attempt(rng):
        _damage_object_graph(rng, "c", parts)
        yield lambda: objects().read("c").expect_partial()
        yield restore_late

    return attempt


@target
def records():
    good = {}
    for compression in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter("r", compression) as writer:
            for size in (0, 3, 40):
                writer.write(b"x" * size)
        good[compression] = Path("r").read_bytes()

    def attempt(rng):
        compression = rng.choice(sorted(good))
        data = mutated_bytes(rng, good[compression])
        if rng.random() < 0.3:
            length = struct.pack("<q", rng.choice(NUMBERS))
            data = length + struct.pack("<I", masked_crc(length)) + good[""][12:]
            data = gzip.compress(data) if compression else data
        Path("r").write_bytes(data)
        yield lambda: list(tf.data.TFRecordDataset("r", compression))
        yield lambda: list(v1.io.tf_record_iterator("r", compression))

    return attempt


@target
def examples():
    example, sequence = tf.train.Example(), tf.train.SequenceExample()
    features = example.features.feature
    features["f"].float_list.value.extend([1.5, 2])
    features["i"].int64_list.value.extend([1, 3])
    features["s"].bytes_list.value.extend([b"ab", b""])
    sequence.context.CopyFrom(example.features)
    for key in sorted(features):
        sequence.feature_lists.feature_list[key].feature.extend([features[key]] * 2)
    types = {"f": tf.float32, "i": tf.int64, "s": tf.string}
    specs = [
        {key: tf.io.FixedLenFeature([2], dtype) for key, dtype in types.items()},
        {key: tf.io.VarLenFeature(dtype) for key, dtype in types.items()},
        {key: tf.io.RaggedFeature(dtype) for key, dtype in types.items()},
        {key: tf.io.FixedLenSequenceFeature([2], dtype, True) for key, dtype in types.items()},
    ]
    tensors = [tf.make_tensor_proto(x) for x in (X, ["ab", ""], 1j, np.float16(1), [True])]

    def attempt(rng):
        one, many, spec = damaged(rng, example), damaged(rng, sequence), rng.choice(specs)
        yield lambda: tf.io.parse_example([example.SerializeToString(), one], spec)
        yield lambda: tf.io.parse_single_example(one, spec)
        yield lambda: tf.io.parse_sequence_example([many], specs[1], rng.choice(specs[1:]))
        tensor = rng.choice(tensors)
        yield lambda: tf.io.parse_tensor(damaged(rng, tensor), tensor.dtype)

    return attempt


@target
def wav():
    good = tf.audio.encode_wav(X / 4, 8000).numpy()

    def attempt(rng):
        yield lambda: tf.audio.decode_wav(mutated_bytes(rng, good), rng.choice([-1, 1, 3]))

    return attempt


def _show(path):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        show.main([path, "--svg", "drawn.svg"])


def _graph_steps(rng, data):
    Path("g").write_bytes(data)
    graph = tf.Graph()
    with graph.as_default():
        yield lambda: tf.import_graph_def(read_graph_def("g"), name="")
    yield graph.as_graph_def
    if rng.random() < 0.1:
        yield lambda: _show("g")
    nodes = graph.get_operations()
    given = {"x": np.ones([3], np.float32), "flag": True, "count": 2}
    feeds = {f"{n.name}:0": given[n.name] for n in nodes if n.name in given and n.outputs}
    for node in rng.sample(nodes, min(len(nodes), 2)):
        yield Run(lambda node=node: v1.Session(graph=graph).run(node.outputs or node, feeds))


def _recorded_graphs():
    paths = sorted(TESTS.glob("graph_files/recorded/*.pb.gz"))
    graphs = [protos.GraphDef.FromString(gzip.decompress(path.read_bytes())) for path in paths]
    return [graph for graph in graphs if len(graph.node) < 200]


@target
def binary_graphs():
    graphs = _recorded_graphs()
    return lambda rng: _graph_steps(rng, damaged(rng, rng.choice(graphs)))


@target
def text_graphs():
    texts = sorted(map(text_format.MessageToString, _recorded_graphs()), key=len)[:4]
    return lambda rng: _graph_steps(rng, mutated_text(rng, rng.choice(texts)))


def _load_in_session(folder):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], folder)


def _saved_model_steps(rng, calls):
    loaded = []
    yield lambda: loaded.append(tf.saved_model.load("m", ["serve"]))
    for model in loaded:
        for call in calls:
            yield Run(lambda call=call, model=model: call(model))
    if rng.random() < 0.3:
        yield Run(lambda: _load_in_session("m"))
    if rng.random() < 0.1:
        yield lambda: _show("m")


def _call(find, *args, **kwargs):
    """Call a function of a model, unless the damage removed it."""

    def call(model):
        function = find(model)
        return function(*args, **kwargs) if callable(function) else None

    return call


def _method(name, *args):
    return _call(lambda model: getattr(model, name, None), *args)


def _signature(name):
    def find(model):
        signatures = getattr(model, "signatures", None)
        return signatures.get(name) if hasattr(signatures, "keys") else None

    return _call(find, rows=tf.constant(X))


@target
def saved_objects():
    models.write_objects(tf, "m")
    path, prefix = Path("m/saved_model.pb"), "m/variables/variables"
    good = protos.SavedModel.FromString(path.read_bytes())
    parts = list(tf.train.load_checkpoint(prefix).parts())
    stored = {file: file.read_bytes() for file in Path("m/variables").iterdir()}
    calls = [_signature("serving_default"), _method("__call__", X), _method("state")]
    calls += [_method("nested", {"a": X[0]}, tf.sparse.from_dense(X)), _method("bare", X[:1])]

    def attempt(rng):
        for file, data in stored.items():
            file.write_bytes(data)
        model = protos.SavedModel.FromString(good.SerializeToString())
        objects, kind = model.meta_graphs[0].object_graph_def, rng.random()
        if kind < 0.1:
            _damage_object_graph(rng, prefix, parts)
        elif kind < 0.6:
            objects.CopyFrom(mutated_message(rng, objects))
        path.write_bytes(model.SerializeToString() if kind < 0.6 else damaged(rng, model))
        return _saved_model_steps(rng, calls)

    return attempt


@target
def saved_graphs():
    models.write_graph(tf, str(Path("m").resolve()))
    path = Path("m/saved_model.pb")
    good = protos.SavedModel.FromString(path.read_bytes())
    del good.meta_graphs[1:]

    def attempt(rng):
        path.write_bytes(damaged(rng, good))
        return _saved_model_steps(rng, [_signature("f")])

    return attempt
