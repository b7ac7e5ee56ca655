"""Writes the checkpoints under `files/`: `python write_files.py tensorflow|headrace FOLDER`.

Files that a release wrote are never written again: every later release must open them.
"""

import importlib
import sys

import numpy as np

MATRIX = np.arange(600, dtype=np.float32).reshape(200, 3)
WORDS = np.array(["größe".encode(), b"", b"\x00\xff" * 100], object)
PARTS = {"200 3 0,130:-": MATRIX[:130], "200 3 130,70:-": MATRIX[130:]}


def write(tf, folder):
    names, specs = ["matrix", "matrix", "words", "flag"], [*PARTS, "", ""]
    values = [tf.constant(value) for value in (*PARTS.values(), WORDS, True)]
    tf.raw_ops.SaveV2(
        prefix=f"{folder}/sliced", tensor_names=names, shape_and_slices=specs, tensors=values
    )
    if tf.__name__ == "tensorflow":
        tf.raw_ops.SaveSlices(
            filename=f"{folder}/single_file",
            tensor_names=names,
            shapes_and_slices=specs,
            data=values,
        )
    model = tf.Module()
    model.layers = [{"a/b.c": tf.Variable([1.0, 2.0])}, (tf.Variable(3, dtype=tf.int64),)]
    model.half = tf.Variable([0.5], dtype=tf.bfloat16)
    optimizer = tf.compat.v1.train.AdamOptimizer(0.5)
    optimizer.apply_gradients([(tf.constant([1.0, -1.0]), model.layers[0]["a/b.c"])])
    tf.train.Checkpoint(model=model, optimizer=optimizer).save(f"{folder}/objects")


if __name__ == "__main__":
    write(importlib.import_module(sys.argv[1]), sys.argv[2])
