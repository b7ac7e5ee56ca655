"""Times tf.data pipelines against TensorFlow's, in elements per second.

    python input_pipeline.py --peer PYTHON_WITH_TENSORFLOW [NAME ...]

Each side runs in its own process on the same files, and their sums must agree.
"""

import argparse
import importlib
import json
import math
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

COUNT, SHARDS, BATCH = 20_000, 4, 128


def write_files(tf) -> None:
    rng = np.random.default_rng(0)
    for shard in range(SHARDS):
        with tf.io.TFRecordWriter(f"{shard}.tfrecord") as writer:
            for _ in range(COUNT // SHARDS):
                feature = {
                    "image": {"bytes_list": {"value": [rng.bytes(784)]}},
                    "label": {"int64_list": {"value": [rng.integers(10)]}},
                    "tokens": {
                        "int64_list": {"value": rng.integers(999, size=rng.integers(1, 30))}
                    },
                }
                writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    np.savetxt("table.csv", rng.random((COUNT, 8)), "%.4f", ",")


def pipelines(tf) -> dict:
    data, auto = tf.data, tf.data.AUTOTUNE
    files = [f"{shard}.tfrecord" for shard in range(SHARDS)]
    records = data.TFRecordDataset(files)
    label = {"label": tf.io.FixedLenFeature([], tf.int64)}
    fixed = label | {"image": tf.io.FixedLenFeature([], tf.string)}

    def decode(example):
        pixels = tf.cast(tf.io.decode_raw(example["image"], tf.uint8), tf.float32) / 255
        return tf.reshape(pixels, [*example["label"].shape, 28, 28, 1]), example["label"]

    def parse(record):
        return decode(tf.io.parse_single_example(record, fixed))

    def parse_tokens(record):
        example = tf.io.parse_single_example(
            record, label | {"tokens": tf.io.VarLenFeature(tf.int64)}
        )
        return tf.sparse.to_dense(example["tokens"]), example["label"]

    def augment(image, label):
        return image + tf.random.normal([28, 28, 1], stddev=0.1), label

    mixed = data.Dataset.from_tensor_slices(files).interleave(data.TFRecordDataset, 4, 1, auto)
    arrays = np.ones((COUNT, 784), np.float32), np.arange(COUNT)
    return {
        "map-batch": records.map(parse).batch(BATCH),
        "parallel-map-batch": records.map(parse, auto).batch(BATCH).prefetch(auto),
        "batch-map": records.batch(BATCH, True).map(
            lambda x: decode(tf.io.parse_example(x, fixed))
        ),
        "interleave-shuffle": mixed.map(parse, auto).shuffle(1000).batch(BATCH).prefetch(auto),
        "random-map": records.map(parse, auto).map(augment, auto).batch(BATCH).prefetch(auto),
        "variable-length": records.map(parse_tokens, auto).padded_batch(BATCH).prefetch(auto),
        "csv": data.experimental.CsvDataset("table.csv", [tf.float32] * 8).batch(BATCH),
        "in-memory": data.Dataset.from_tensor_slices(arrays).shuffle(COUNT).batch(32),
    }


def measure(module: str, names: list[str]) -> None:
    """Prints each pipeline's best rate of three passes, and the sum of its last component."""
    tf = importlib.import_module(module)
    if not os.path.exists("table.csv"):
        write_files(tf)
    results = {}
    for name, dataset in pipelines(tf).items():
        if not names or name in names:
            seconds = []
            for _ in range(3):
                start = time.perf_counter()
                total = sum(float(batch[-1].numpy().sum()) for batch in dataset)
                seconds.append(time.perf_counter() - start)
            results[name] = COUNT / min(seconds), total
    print(json.dumps(results))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer")
    parser.add_argument("--module", help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*")
    args = parser.parse_args()
    if args.module:
        measure(args.module, args.names)
        return 0
    if not args.peer:
        parser.error("--peer is required")
    with tempfile.TemporaryDirectory() as folder:

        def run(python: str, module: str) -> dict:
            command = [python, os.path.abspath(__file__), "--module", module, *args.names]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            return json.loads(done.stdout) if done.returncode == 0 else sys.exit(done.stderr)

        theirs, ours = run(args.peer, "tensorflow"), run(sys.executable, "headrace")
    for name, (rate, total) in theirs.items():
        if not math.isclose(total, ours[name][1], rel_tol=1e-5):
            sys.exit(f"{name}: the sums differ, {total} and {ours[name][1]}")
        speed = ours[name][0] / rate
        print(
            f"{name:20} TensorFlow {rate:9,.0f}/s  headrace {ours[name][0]:9,.0f}/s  {speed:.1f}x"
        )
    return int(any(ours[name][0] < rate for name, (rate, _) in theirs.items()))


if __name__ == "__main__":
    sys.exit(main())
