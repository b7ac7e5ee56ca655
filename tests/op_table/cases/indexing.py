"""Ops that pick, scatter, sort and search."""

import numpy as np

from tests.op_table.case import OpCase, Program, bfloat16, f32, flags, i32, i64, integers, normal

X, CUBE = normal(3, 2), normal(2, 3, 4)
WORDS = np.array([b"b", b"a", b"b", b""], object)
TWICE = i32([[2], [0], [2]])
IGNORE = {"bad_indices_policy": "IGNORE"}
ROW_KINDS = ["add", "sub", "mul", "div", "min", "max", "update"]
ND_KINDS = ["add", "sub", "min", "max", "update"]


def gather(id, indices, axis, batch_dims=0, x=CUBE):
    return OpCase("GatherV2", x, i32(indices), i32(axis), attrs={"batch_dims": batch_dims}, id=id)


def scatter_rows(tf):
    results = []
    for kind in ROW_KINDS:
        for start, updates in ((X, normal(3, 2, seed=1)), (i32([-7, 8, 50]), i32([2, -3, 4]))):
            v = tf.Variable(start)
            getattr(v, f"scatter_{kind}")(tf.IndexedSlices(updates, [2, 0, 2]))
            results.append(v)
    wide = tf.Variable(tf.zeros([2, 600]))
    wide.scatter_add(tf.IndexedSlices(1.5, [1, 1]))
    return results, wide[:, :2]


def scatter_slices(tf):
    variables = [tf.Variable(X) for _ in ND_KINDS]
    for kind, v in zip(ND_KINDS, variables, strict=True):
        getattr(v, f"scatter_nd_{kind}")([[2, 1], [0, 0]], [0.5, -3.0])
    return variables


def assign_slices(tf):
    v = tf.Variable(X)
    before = v.read_value()
    v[::2, 1].assign([7.0, 8.0])
    tf.strided_slice(v, [1], [2], var=v, name="part").assign([[1.0, 2.0]])
    return before, v


def read_variable(tf):
    v = tf.Variable(X)
    with tf.GradientTape(persistent=True) as tape:
        picks = [
            tf.gather(v, [[2, 0], [2, 2]]),
            tf.raw_ops.ResourceGatherNd(resource=v.handle, indices=[[1, 1]], dtype=tf.float32),
            tf.gather(v, [[1], [0], [1]], batch_dims=1),
        ]
    gradients = [tape.gradient(pick, v) for pick in picks]
    return picks, gradients[0].values, gradients[0].indices, [*map(tf.convert_to_tensor, gradients)]


CASES = [
    gather("rows", [[1, 0], [1, 1]], 0),
    gather("scalar", 2, -1),
    gather("middle", [2, 0, 2], 1),
    gather("batch", [[2, 0], [1, 1]], 1, 1),
    gather("batch-far", [[3], [1]], 2, 1),
    gather("batch-negative", integers(0, 4, 2, 3, 2), 2, -1),
    gather("batch-mismatch", [[0], [0], [0]], 1, 1),
    gather("empty", [], 1),
    gather("text", 1, 0, x=WORDS),
    gather("negative", [-1], 0),
    gather("outside", [3], 1),
    OpCase("Gather", X, i64([2, 2, 0])),
    OpCase("GatherNd", CUBE, i32([[[1, 2]], [[0, 0]]])),
    OpCase("GatherNd", X, TWICE, id="rows"),
    OpCase("GatherNd", WORDS, i64([1]), id="text"),
    OpCase("GatherNd", X, np.zeros((2, 0), np.int32), id="whole"),
    OpCase("GatherNd", X, i32([[0, 2]]), id="outside"),
    OpCase("GatherNd", X, i32([[0, 2], [1, 1]]), attrs=IGNORE, id="ignored"),
    OpCase("UnsortedSegmentSum", CUBE, i32([[2, -1, 0], [2, 2, 0]]), i32(4)),
    OpCase("UnsortedSegmentSum", normal(0, 2), i64([]), i64(2), id="empty"),
    OpCase("UnsortedSegmentSum", normal(3, dtype=bfloat16), i32([1, 1, 0]), i32(2), id="bfloat16"),
    OpCase("UnsortedSegmentSum", X, i32([0, 1, 2]), i32(2), id="outside"),
    OpCase("SelectV2", flags(3, 1), normal(2), f32(1)),
    OpCase("SelectV2", flags(4), WORDS, WORDS[3, ...], id="text"),
    OpCase("Select", flags(3, 2), X, X + 1),
    OpCase("Select", np.array([True, False, True]), X, X + 1, id="rows"),
    OpCase("Select", np.array(False), X, X + 1, id="scalar"),
    OpCase("Select", flags(2), X, X, id="mismatch"),
    OpCase("Where", flags(2, 3, 2)),
    OpCase("Where", flags(2, 0), id="empty"),
    OpCase("Where", f32([0, np.nan, -1]), id="numbers"),
    OpCase("OneHot", i32([[0, -1], [3, 2]]), i32(3), f32(5), f32(-1)),
    OpCase("OneHot", np.uint8([1, 0]), i32(3), i32(1), i32(0), attrs={"axis": 0}, id="first"),
    OpCase("OneHot", i64(1), i32(2), WORDS[0, ...], WORDS[3, ...], id="text"),
    OpCase("ScatterNd", TWICE, X, i32([4, 2])),
    OpCase("ScatterNd", i64([[0, 1], [0, 1]]), np.array([True, False]), i64([1, 2]), id="bool"),
    OpCase("ScatterNd", TWICE, X, i32([2, 2]), id="outside"),
    OpCase("ScatterNd", TWICE, X, i32([2, 2]), attrs=IGNORE, id="ignored"),
    OpCase("ScatterNd", TWICE, X, i32([4, 3]), id="mismatch"),
    *[
        OpCase(f"TensorScatter{k}", X, TWICE, normal(3, 2, seed=1))
        for k in ("Add", "Sub", "Min", "Max")
    ],
    OpCase("TensorScatterUpdate", X, i32([[2, 1], [0, 0]]), normal(2)),
    OpCase("TensorScatterUpdate", WORDS, i32([[3]]), WORDS[:1], id="text"),
    OpCase("TensorScatterUpdate", X, i32([[-1, 0]]), normal(1), id="negative"),
    OpCase("ScatterNdNonAliasingAdd", X, TWICE, X),
    *[
        OpCase(f"Inplace{kind}", X.copy(), i32([2]), normal(1, 2))
        for kind in ("Add", "Sub", "Update")
    ],
    OpCase("DynamicPartition", CUBE, i32([[0, 2, 0], [2, 2, 0]]), attrs={"num_partitions": 3}),
    OpCase("DynamicPartition", X, i32(1), attrs={"num_partitions": 2}, id="scalar"),
    OpCase("DynamicPartition", X, i32([0, 2, 0]), attrs={"num_partitions": 2}, id="outside"),
    OpCase("DynamicStitch", [i32([3, 0, 1]), i32(2)], [X, normal(2)]),
    OpCase("DynamicStitch", [i32([0, 1]), i32([1])], [i32([5, 6]), i32([7])], id="later-wins"),
    OpCase("ParallelDynamicStitch", [i32([2, 0, 1])], [X]),
    OpCase("TopKV2", CUBE, i32(2)),
    OpCase("TopKV2", normal(2, 20), i32(2), id="few"),
    OpCase("TopKV2", integers(0, 3, 2, 20, dtype=np.uint8), i32(2), id="ties"),
    OpCase("TopKV2", normal(4, dtype=bfloat16), i64(4), attrs={"index_type": "int64"}, id="all"),
    OpCase("TopKV2", X, i32(0), id="none"),
    OpCase("TopKV2", X, i32(3), id="too-many"),
    OpCase("LowerBound", f32([[1, 2, 2, 5], [0, 0, 1, 1]]), f32([[2, 9], [-1, 1]])),
    OpCase("UpperBound", i32([[1, 2, 2, 5]]), i32([[2, 9, 0]]), attrs={"out_type": "int64"}),
    OpCase("Unique", i32([5, 1, 5, 3, 1, 0])),
    OpCase("Unique", f32([np.nan, 0, -0.0, np.nan, 1]), id="nan"),
    OpCase("Unique", i64([]), id="empty"),
    OpCase("Unique", X, id="matrix"),
    OpCase("UniqueWithCounts", WORDS),
    OpCase("UniqueV2", i32([[1, 0, 1], [2, 2, 2]]), i32([-1])),
    OpCase("UniqueWithCountsV2", i32([3, 1, 3]), i32([])),
    OpCase("ListDiff", WORDS, WORDS[1:2]),
    OpCase("UnravelIndex", i32([5, 0, 3]), i32([2, 3])),
    OpCase("UnravelIndex", i32(4), i32([2, 3]), id="scalar"),
    OpCase("UnravelIndex", i32([6]), i32([2, 3]), id="outside"),
    Program(
        "variable-rows",
        scatter_rows,
        traced=False,
        covers=" ".join(f"ResourceScatter{kind.title()}" for kind in ROW_KINDS),
    ),
    Program(
        "variable-coordinates",
        scatter_slices,
        traced=False,
        covers=" ".join(f"ResourceScatterNd{kind.title()}" for kind in ND_KINDS),
    ),
    Program("variable-slices", assign_slices, traced=False, covers="ResourceStridedSliceAssign"),
    Program(
        "variable-reads", read_variable, traced=False, covers="ResourceGather ResourceGatherNd"
    ),
    Program(
        "variable-row-outside", lambda tf: tf.Variable(X).scatter_add(tf.IndexedSlices(X[:1], [3]))
    ),
]

# TensorFlow no longer runs it, but old files hold it.
TESTED_ELSEWHERE = {"TopK": "tests/test_arrays.py"}
