"""Runs the Keras expressions in `cases/`, on headrace or on real TensorFlow.

A line of a case file is `expression`, or `setup => expression` where `f` is what `setup` gave.
`{a|b}` stands for one case with each. `@ mode...` sets how the lines below it are run:

    eager    with the gradients of the float inputs and of the weights of `f`
    traced   the same in a tf.function, with the batch size unknown
    mapped   in `Dataset.map`
    a dtype  eagerly, with the numeric inputs (for a layer, its policy) in that dtype

    python -m tests.keras_layers.sweep record           # On TensorFlow: what the tests expect.
    python -m tests.keras_layers.sweep all FILE [TEXT]  # On TensorFlow: all ids that hold TEXT.
    headrace run -m tests.keras_layers.sweep compare FILE [TEXT]
"""

import ast
import json
import re
import sys
import warnings
import zlib
from pathlib import Path

import numpy as np

from tests.keras_layers.inputs import BATCHED, FIXED, composites
from tests.op_table import results
from tests.op_table.case import normal

FOLDER = Path(__file__).parent
RECORDED = FOLDER / "recorded.jsonl"
ONE_IN = 40  # The share of the cases that the tests run, besides those in always.txt.
TOLERANCES = {"float16": 2e-2, "bfloat16": 8e-2}
_CHOICE = re.compile(r"\{([^{}]*\|[^{}]*)\}")


def _expanded(line):
    if not (choice := _CHOICE.search(line)):
        return [line]
    before, after = line[: choice.start()], line[choice.end() :]
    return [case for each in choice[1].split("|") for case in _expanded(before + each + after)]


def cases():
    """Whether the tests run it, for each case by its id: `file mode text`."""
    found = {}
    for path in sorted((FOLDER / "cases").glob("*.txt")):
        modes = []
        for line in re.sub(r"\n  ", "", path.read_text()).splitlines():
            if line.startswith("@"):
                modes = line.split()[1:]
            elif line and not line.startswith("#"):
                for text in _expanded(line):
                    for mode in modes:
                        id = f"{path.stem} {mode} {text}"
                        found[id] = path.stem == "always" or zlib.crc32(id.encode()) % ONE_IN == 0
    return found


def _namespace(tf, keras):
    def adapted(layer, data):
        layer.adapt(data)
        return layer

    def updated(metric, *args, **options):
        for _ in range(2):
            metric.update_state(*args, **options)
        return metric.result()

    def quantized(layer, shape, mode):
        layer.build(shape)
        layer.quantize(mode)
        return layer

    def stepped(optimizer, weights, gradient):
        for _ in range(3):
            optimizer.apply([gradient], [weights])
        return weights.value + 0

    from keras.src.legacy import backend

    names = {"tf": tf, "np": np, "keras": keras, "K": keras.ops, "L": keras.layers, "B": backend}
    return names | {each.__name__: each for each in (adapted, updated, quantized, stepped)}


def _weights_like(tf, x):
    places = tf.reshape(tf.range(tf.size(x)) % 7, tf.shape(x))
    return tf.cast(tf.gather(normal(7), places), x.dtype)


def _with_gradients(tf, function, inputs, setup):
    sources = [x for x in tf.nest.flatten(inputs, True) if x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = function(inputs)
        leaves = [x for x in tf.nest.flatten(outputs, True) if isinstance(x, tf.Tensor)]
        targets = [x * _weights_like(tf, x) for x in leaves if x.dtype.is_floating]
    sources += [weights.value for weights in getattr(setup, "trainable_weights", ())]
    if not targets or not sources:
        return outputs, []
    gradients = tape.gradient(targets, sources, unconnected_gradients="zero")
    return outputs, [tf.convert_to_tensor(each) for each in gradients]


def _spec(tf, name, value):
    if name in BATCHED:
        return tf.TensorSpec([None, *value.shape[1:]], value.dtype)
    return tf.type_spec_from_value(value)


def _evaluate(tf, keras, mode, text):
    text, _, remark = text.partition("  # ")
    setup, _, expression = text.rpartition(" => ")
    arrays, makers = BATCHED | FIXED, composites(tf)
    used = {node.id for node in ast.walk(ast.parse(expression)) if isinstance(node, ast.Name)}
    inputs = {name: tf.constant(arrays[name]) for name in sorted(used & set(arrays))}
    names = _namespace(tf, keras)
    names["f"] = eval(setup or "None", names | arrays)
    if mode not in ("eager", "traced", "mapped") and not setup:
        for name, x in inputs.items():
            if x.dtype.is_floating or (x.dtype.is_integer and "int" in mode):
                inputs[name] = tf.cast(abs(x) if mode[0] == "u" else x, mode)
    inputs |= {name: makers[name]() for name in sorted(used & set(makers))}

    def plain(given):
        value = eval(expression, names | given)
        masks = [getattr(x, "_keras_mask", None) for x in tf.nest.flatten(value)]
        return value, [mask for mask in masks if mask is not None]

    def run(given):
        if "no gradient" in remark or mode not in ("eager", "traced", "mixed_float16"):
            return plain(given)
        return _with_gradients(tf, plain, given, names["f"])

    if mode == "mapped":
        return next(iter(tf.data.Dataset.from_tensors((inputs,)).map(run)))
    if mode != "traced":
        return run(inputs)
    if isinstance(names["f"], keras.Layer):
        plain(inputs)  # It builds the layer.
    specs = {name: _spec(tf, name, value) for name, value in inputs.items()}
    return tf.function(run, input_signature=[specs], autograph=False)(inputs)


def outcome(tf, keras, id):
    """The arrays that a case gives."""
    _, mode, text = id.split(" ", 2)
    keras.utils.set_random_seed(1)
    is_policy = " => " in text and "float" in mode
    keras.config.set_dtype_policy(mode if is_policy else "float32")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return results.leaves(tf, _evaluate(tf, keras, mode, text))
    finally:
        keras.config.set_dtype_policy("float32")
        tf.random.set_seed(None)


def check(id, actual, recorded):
    """Assert that the arrays of a case are the recorded ones."""
    expected = [results.decode(entry) for entry in recorded]
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    tolerance = TOLERANCES.get(id.split()[1].removeprefix("mixed_"), 2e-4)
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if ours.dtype.kind in "Obiu":
            np.testing.assert_array_equal(ours, theirs, f"array {index}")
        else:
            ours, theirs = (x.astype(np.result_type(x.dtype, np.float64)) for x in (ours, theirs))
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0.1)
            margin = tolerance * min(scale, 100)
            np.testing.assert_allclose(ours, theirs, tolerance, margin, err_msg=f"array {index}")


def load(path):
    """What was recorded for each id: its arrays, or the text of TensorFlow's error."""
    return dict(json.loads(line) for line in Path(path).read_text().splitlines())


def _record(tf, keras, ids, path, keep_errors):
    with open(path, "w") as file:
        for id in ids:
            try:
                entry = [results.encode(array) for array in outcome(tf, keras, id)]
            except Exception as error:
                entry = f"{type(error).__name__}: {error}"[:400]
            if keep_errors or not isinstance(entry, str):
                print(json.dumps([id, entry], separators=(",", ":")), file=file, flush=True)


def _compare(tf, keras, recorded):
    agreed = 0
    for id, entry in recorded.items():
        try:
            check(id, outcome(tf, keras, id), entry)
            agreed += 1
        except Exception as error:
            print(id, "\n   ", type(error).__name__, " ".join(str(error).split())[:400], flush=True)
    print(f"{agreed} of {len(recorded)} agree")


def main(command, path=RECORDED, text=""):
    import keras
    import tensorflow as tf

    ids = [id for id, quick in cases().items() if text in id and (quick or command != "record")]
    if command == "compare":
        recorded = load(path)
        _compare(tf, keras, {id: recorded[id] for id in ids if isinstance(recorded.get(id), list)})
    else:
        _record(tf, keras, ids, path, keep_errors=command == "all")


if __name__ == "__main__":
    main(*sys.argv[1:])
