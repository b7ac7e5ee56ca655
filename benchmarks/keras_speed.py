"""Times Keras on headrace and on TensorFlow: epochs of `fit`, and calls of `predict`.

    python keras_speed.py --peer PYTHON_WITH_TENSORFLOW [--rounds N] [NAME ...]

TensorFlow is timed in three set-ups (default, oneDNN on, XLA) and its best one counts.
Each row must agree with TensorFlow and reach its target.
"""

import importlib
import json
import statistics
import sys
import time

import numpy as np
from driver import agrees, best_rows, new_parser, setups_for, timings


def cnn(keras):
    layers = keras.layers
    blocks = [
        layer
        for filters in (32, 64)
        for layer in (layers.Conv2D(filters, 3, activation="relu"), layers.MaxPooling2D())
    ]
    head = [layers.Flatten(), layers.Dropout(0.5), layers.Dense(10, "softmax")]
    images = np.random.default_rng(0).random((2048, 28, 28, 1), np.float32)
    return keras.Sequential([keras.Input((28, 28, 1)), *blocks, *head]), images


def lstm(keras):
    layers = keras.layers
    stack = [layers.Embedding(2000, 32), layers.LSTM(64), layers.Dense(10, "softmax")]
    words = np.random.default_rng(0).integers(2000, size=(2048, 50))
    return keras.Sequential([keras.Input((50,), dtype="int64"), *stack]), words


def dense(keras):
    layers = keras.layers
    stack = [layers.Dense(128, "relu"), layers.BatchNormalization(), layers.Dense(64, "relu")]
    rows = np.random.default_rng(0).random((8192, 32), np.float32)
    return keras.Sequential([keras.Input((32,)), *stack, layers.Dense(10, "softmax")]), rows


def fit(model, x):
    y = np.arange(len(x)) % 10
    return lambda: model.fit(x, y, batch_size=64, verbose=0).history["loss"]


def predict(model, x):
    return lambda: model.predict(x[:1], verbose=0)


# A model, what is timed, and the speed to reach as a multiple of TensorFlow's.
ROWS = {
    "fit-cnn": (cnn, fit, 1.5),
    "fit-lstm": (lstm, fit, 1.5),
    "fit-dense": (dense, fit, 1.5),
    "predict-one": (cnn, predict, 3.0),
}


def prepared(keras, name: str, xla: bool = False):
    build, use, _ = ROWS[name]
    keras.utils.set_random_seed(0)
    model, x = build(keras)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], jit_compile=xla)
    return use(model, x)


def measure(module: str, xla: bool, names: list[str]) -> None:
    """Prints one JSON line a row: the first call, the median call, and the first results."""
    keras = importlib.import_module(module).keras
    for name in names:
        step, times, results = prepared(keras, name, xla), [], []
        while len(times) < 6 or sum(times[1:]) < 2:
            start = time.perf_counter()
            results.append(np.ravel(step()).tolist())
            times.append(time.perf_counter() - start)
        row = {"first": times[0], "median": statistics.median(times[1:]), "sample": results[:2]}
        print(json.dumps(row | {"name": name}), flush=True)


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("names", nargs="*")
    args = parser.parse_args()
    names = args.names or list(ROWS)
    if not set(names) <= set(ROWS):
        parser.error(f"the rows are {', '.join(ROWS)}")
    if args.measure:
        measure(args.measure, args.xla, names)
        return 0
    if not args.peer:
        parser.error("--peer is required")

    setups = setups_for(args.peer)
    best = best_rows(__file__, setups, names, args.rounds)
    if any(len(rows) < len(setups) for rows in best.values()):
        return 1

    faults = 0
    print("median ms (first call ms)")
    for name, rows in best.items():
        cells = timings(rows)
        ours, target = rows.pop("headrace"), ROWS[name][2]
        ratio = min(row["median"] for row in rows.values()) / ours["median"]
        wrong = not agrees(ours, rows["default"])  # XLA draws other random numbers.
        faults += wrong or ratio < target
        cells.append(f"{ratio:.2f}x, target {target}{' WRONG RESULT' * wrong}")
        print(f"{name:12}", " | ".join(cells))
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
