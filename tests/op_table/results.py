"""Results as they are stored under `recorded/`: one JSON line for each case or op signature."""

import base64
import functools
import json
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "recorded"


def leaves(tf, result):
    """A result as a flat list of arrays, with composite tensors taken apart."""
    arrays = []
    for leaf in tf.nest.flatten(result, expand_composites=True):
        if hasattr(leaf, "numpy"):
            is_text = leaf.dtype == tf.string
            arrays.append(np.asarray(leaf.numpy(), object if is_text else None))
        elif isinstance(leaf, (np.ndarray, np.generic, bool, int, float, complex)):
            arrays.append(np.asarray(leaf))
        else:
            arrays.append(np.array(leaf if isinstance(leaf, bytes) else str(leaf).encode(), object))
    # TensorFlow gives quantized values a record type with one field.
    return [array[array.dtype.names[0]] if array.dtype.names else array for array in arrays]


def encode(array):
    if array.dtype.kind in "OSU":
        items = [x if isinstance(x, bytes) else str(x).encode() for x in array.ravel().tolist()]
        return ["object", array.shape, [item.decode("latin-1") for item in items]]
    return [array.dtype.name, array.shape, base64.b64encode(array.tobytes()).decode()]


def decode(entry):
    dtype, shape, data = entry
    if dtype == "object":
        return np.array([item.encode("latin-1") for item in data], object).reshape(shape)
    return np.frombuffer(base64.b64decode(data), dtype).reshape(shape)


@functools.cache
def load(family):
    lines = (FOLDER / f"{family}.jsonl").read_text().splitlines()
    return dict(json.loads(line) for line in lines)


def save(family, entries):
    lines = [json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries.items()]
    (FOLDER / f"{family}.jsonl").write_text("".join(lines))
