"""The arrays that the cases in `cases/` refer to by name."""

import numpy as np

from tests.op_table.case import f32, flags, i32, integers, normal, uniform


def _with_gaps(array, value):
    array.flat[1::3] = value
    return array


def _softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


_SQUARE = normal(3, 3)
_CORNERS = f32([[[0, 0], [0, 5], [5, 0], [5, 5]]] * 2)

# The first size of these is unknown when a case is traced.
BATCHED = {
    "x": 2 * normal(3, 4),
    "y": 2 * normal(3, 4, seed=1),
    "p": uniform(0.05, 0.95, 3, 4),
    "q": uniform(1.1, 4, 3, 4),
    "gaps": _with_gaps(normal(3, 4), np.nan),
    "odd": f32([[0, -0.0, np.inf, -np.inf], [np.nan, 0.5, 1.5, -2.5], [1, -1, 30, -30]]),
    "probs": _softmax(normal(3, 4)),
    "hot": np.eye(4, dtype=np.float32)[[1, 3, 0]],
    "bits": flags(3, 4).astype(np.float32),
    "v": normal(4),
    "u": normal(4, seed=1),
    "wave": normal(2, 32),
    "seq": normal(2, 5, 4),
    "seq2": normal(2, 5, 4, seed=1),
    "padded": normal(2, 5, 4) * f32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])[..., None],
    "img": uniform(0, 1, 2, 6, 6, 3),
    "img2": uniform(0, 1, 2, 6, 6, 3, seed=1),
    "photo": uniform(0, 255, 2, 8, 8, 3),
    "maps": normal(2, 4, 4, 4),
    "vol": normal(2, 3, 4, 4, 2),
    "film": normal(2, 2, 3, 3, 3, 2),
    "mats": normal(2, 3, 3),
    "i": integers(-5, 9, 3, 4),
    "j": integers(1, 4, 3, 4),
    "ids": i32([[1, 4, 2, 0, 0], [3, 3, 1, 2, 0]]),
    "labels": i32([1, 3, 0]),
    "mask": np.array([[1, 1, 1, 0, 0], [1, 1, 0, 0, 0]], bool),
    "b": flags(3, 4),
    "c": flags(3, 4, seed=1),
    "z": normal(3, 4, dtype=np.complex64),
    "words": np.array([["a", "b", "zz"], ["c", "", "a"]], object),
    "texts": np.array(["The cat, the HAT!", "a cat sat", "", "Émile's café"], object),
}
FIXED = {
    "s": f32(1.5),
    "w": normal(4, 2),
    "m": _SQUARE,
    "spd": _SQUARE @ _SQUARE.T + np.eye(3, dtype=np.float32),
    "k1": normal(2, 4, 2),
    "k2": normal(3, 2, 3, 3),
    "k3": normal(2, 2, 2, 2, 2),
    "none": normal(0, 4),
    "corners": _CORNERS,
    "moved": _CORNERS + uniform(-1, 1, 2, 4, 2),
    "boxes": f32([[[1, 1, 4, 5], [2, 0, 7, 3]], [[0, 2, 3, 6], [4, 4, 6, 7]]]),
}


def composites(tf):
    """Functions that make the sparse and ragged inputs."""

    def sparse(array):
        return lambda: tf.sparse.from_dense(array)

    def ragged(array):
        return lambda: tf.RaggedTensor.from_tensor(array, [3, 1])

    def slices(rows):
        return lambda: tf.IndexedSlices(
            tf.constant(normal(2, 4, seed=rows[0])), tf.constant(rows), tf.constant([3, 4])
        )

    return {
        "sx": sparse(BATCHED["x"] * BATCHED["b"]),
        "sy": sparse(BATCHED["y"] * BATCHED["c"]),
        "sseq": sparse(BATCHED["padded"]),
        "sids": sparse(BATCHED["ids"]),
        "swords": sparse(BATCHED["words"]),
        "rseq": ragged(BATCHED["seq"]),
        "rids": ragged(BATCHED["ids"]),
        "rwords": ragged(BATCHED["words"]),
        "ix": slices([0, 2]),
        "iy": slices([1, 2]),
    }
