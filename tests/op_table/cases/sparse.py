"""Sparse tensors and sets."""

import numpy as np

from tests.op_table.case import OpCase, Program, f32, i32, i64, normal

A = i64([[0, 1], [0, 3], [2, 0], [2, 1]]), normal(4), i64([3, 4])
B = i64([[0, 1], [1, 1], [2, 3]]), normal(3), i64([3, 4])
SHUFFLED = A[0][[2, 0, 3, 1]], *A[1:]
EMPTY = np.zeros((0, 2), np.int64), f32([]), i64([3, 4])
CUBE = i64([[0, 0, 1], [0, 1, 0], [0, 1, 2], [1, 1, 1]]), normal(4), i64([2, 2, 3])
COMPLEX = A[0], normal(4, dtype=np.complex64), A[2]
IDS, OTHER_IDS = (A[0], i64([2, 0, 2, 2]), A[2]), (B[0], i64([0, 1, 2]), B[2])
WORDS = B[0], np.array([b"x", b"y", b"z"], object), B[2]
TABLE, PICKS, SEGMENTS = normal(4, 2), i32([3, 0, 3, 1]), i64([0, 0, 0, 2])
MEMBERS = i64([[0, 5, 0], [1, 1, 1], [3, 2, 1]])
KINDS = ["Sum", "Mean", "SqrtN"]


def sp(tf, parts=A):
    return tf.SparseTensor(*parts)


def v1(tf):
    return tf.compat.v1


def product(adjoint_a, adjoint_b):
    shape = (3 if adjoint_a else 4, 2)[:: -1 if adjoint_b else 1]
    attrs = {"adjoint_a": adjoint_a, "adjoint_b": adjoint_b}
    b = normal(*shape, dtype=np.complex64)
    return OpCase(
        "SparseTensorDenseMatMul", *COMPLEX, b, attrs=attrs, id=f"{adjoint_a}-{adjoint_b}"
    )


def set_case(op, operation, *inputs):
    return OpCase(f"{op}SetOperation", *inputs, attrs={"set_operation": operation}, id=operation)


def embedding_gradient(tf):
    table = tf.Variable(TABLE)
    with tf.GradientTape() as tape:
        rows = tf.sparse.segment_mean(table, PICKS, SEGMENTS, sparse_gradient=True)
    gradient = tape.gradient(rows, table)
    return gradient.values, tf.cast(gradient.indices, tf.int64)


def fed_and_fetched(tf):
    with tf.Graph().as_default(), v1(tf).Session() as session:
        x = v1(tf).sparse_placeholder(tf.float32, [None, 4], name="x")
        fixed = v1(tf).sparse.placeholder(tf.float32, [3, 4])
        feeds = {x: v1(tf).SparseTensorValue(*A), fixed: B}
        total, dense = session.run([tf.sparse.add(x, fixed), tf.sparse.to_dense(x)], feeds)
        shapes = [str(y.shape) for y in (x, fixed, tf.sparse.transpose(fixed))]
        return (
            type(total).__name__,
            *total,
            dense,
            shapes,
            x.values.name,
            (x * 2).eval(feeds).values,
        )


def through_a_function(tf):
    spec = tf.SparseTensorSpec([None, 4], tf.float32)
    function = tf.function(lambda x: (x * 2.0, str(x.shape)), [spec], autograph=False)
    return function(sp(tf)), spec.is_compatible_with(sp(tf)), repr(spec), str(sp(tf, IDS))


CALLS = {
    "tensor": lambda tf: [
        sp(tf) * normal(4), sp(tf, IDS) / 2, sp(tf).with_values([1, 2, 3, 4]), tf.rank(sp(tf)),
        tf.shape(sp(tf)), tf.size(sp(tf)), tf.cast(sp(tf), tf.int32), str(sp(tf).shape),
        v1(tf).convert_to_tensor_or_sparse_tensor(v1(tf).SparseTensorValue(*A)),
    ],
    "tensor-mismatch": lambda tf: tf.sparse.SparseTensor([[0, 0]], [1, 2], [2, 2]),
    "dense": lambda tf: [
        tf.sparse.from_dense([[0, 2], [3, 0]]), tf.sparse.from_dense(["", "a"]),
        tf.sparse.to_dense(sp(tf, WORDS)), v1(tf).sparse_tensor_to_dense(sp(tf), -1),
        tf.sparse.to_indicator(sp(tf, IDS), 3), v1(tf).sparse_to_dense([0, 2], [4], 1.0),
        tf.sparse.eye(2, 3), tf.sparse.eye(2, dtype=tf.int32),
    ],
    "layout": lambda tf: [
        tf.sparse.reorder(sp(tf, SHUFFLED)), tf.sparse.reshape(sp(tf), [-1, 2, 3]),
        tf.sparse.expand_dims(sp(tf)), tf.sparse.expand_dims(sp(tf), tf.constant(-3)),
        tf.sparse.transpose(sp(tf)), tf.sparse.transpose(sp(tf, CUBE), [1, 2, 0]),
        tf.sparse.slice(sp(tf), [0, 1], [9, 1]), tf.sparse.retain(sp(tf), [True, False] * 2),
        tf.sparse.reset_shape(sp(tf), [3, 5]), tf.sparse.reset_shape(sp(tf, EMPTY)),
        tf.sparse.fill_empty_rows(sp(tf), 7),
    ],
    "smaller-shape": lambda tf: tf.sparse.reset_shape(sp(tf), [2, 4]),
    "joins": lambda tf: [
        tf.sparse.concat(-1, [sp(tf), sp(tf, B)]), tf.sparse.split(sp(tf), 3, 1),
        v1(tf).sparse_concat(1, [sp(tf), tf.sparse.eye(2)], expand_nonconcat_dim=True),
        v1(tf).sparse_split(sp_input=sp(tf), num_split=2, axis=0),
        v1(tf).sparse_merge(sp(tf, (A[0], i32([2, 0, 1, 2]), A[2])), sp(tf), 3),
    ],
    "mask": lambda tf: tf.sparse.mask(tf.IndexedSlices(TABLE, tf.constant([7, 1, 4, 2])), [4, 7]),
    "cross": lambda tf: [
        tf.sparse.cross([sp(tf, IDS), tf.constant([["a", "b"]] * 3), sp(tf, WORDS)]),
        tf.sparse.cross([tf.constant([[1]]), tf.constant([[2, 3]])], separator="-"),
    ],
    "arithmetic": lambda tf: [
        tf.sparse.add(sp(tf), sp(tf, B)), tf.sparse.add(normal(3, 4), sp(tf)),
        v1(tf).sparse_add(sp(tf), sp(tf) * -1.0, thresh=0.1), tf.sparse.softmax(sp(tf)),
        tf.sparse.maximum(sp(tf), sp(tf, B)), tf.sparse.minimum(sp(tf), sp(tf, B)),
        tf.sparse.map_values(tf.add, sp(tf), y=sp(tf)),
    ],
    "reductions": lambda tf: [
        tf.sparse.reduce_sum(sp(tf)), tf.sparse.reduce_max(sp(tf), 0, True, True),
        v1(tf).sparse_reduce_sum(sp(tf), reduction_axes=1, keep_dims=True),
        v1(tf).sparse_reduce_max(sp(tf), 1), v1(tf).sparse.reduce_sum_sparse(sp(tf), 1),
        v1(tf).sparse_reduce_max_sparse(sp(tf), 0),
    ],
    "products": lambda tf: [
        tf.sparse.sparse_dense_matmul(sp(tf), TABLE),
        v1(tf).sparse.matmul(TABLE.T, sp(tf), False, True),
        tf.sparse.sampled_addmm(i32(A[0]), A[1], i32(A[2]), normal(3, 2), TABLE.T, 0.5, 2.0),
    ],
    "segments": lambda tf: [
        tf.sparse.segment_sum(TABLE, PICKS, SEGMENTS, 4), tf.sparse.segment_mean(TABLE, [0], [1]),
        tf.sparse.segment_sqrt_n(TABLE, PICKS, SEGMENTS),
        v1(tf).sparse_segment_sum(TABLE, PICKS, SEGMENTS, "name", 4),
    ],
    "bincount": lambda tf: [
        tf.sparse.bincount(MEMBERS), tf.sparse.bincount(MEMBERS, axis=-1, maxlength=3),
        tf.sparse.bincount(MEMBERS, axis=-1, minlength=9, binary_output=True),
        tf.sparse.bincount([4, 1, 4], f32([1, 2, 3]), maxlength=7),
        tf.sparse.bincount(sp(tf, IDS), sp(tf), axis=-1),
    ],
    "sets": lambda tf: [
        tf.sets.intersection(MEMBERS, MEMBERS[::-1]), tf.sets.union(MEMBERS, sp(tf, IDS)),
        tf.sets.difference(sp(tf, IDS), sp(tf, OTHER_IDS), False), tf.sets.size(sp(tf, IDS)),
        v1(tf).sets.set_union(sp(tf, IDS), MEMBERS),
    ],
    "edit_distance": lambda tf: tf.edit_distance(sp(tf, IDS), sp(tf, OTHER_IDS)),
}  # fmt: skip

CASES = [
    OpCase("SparseToDense", A[0], A[2], A[1], f32(2)),
    OpCase("SparseToDense", i32([0, 2]), i32([4]), f32(1), f32(0), id="one-value"),
    OpCase("SparseToDense", SHUFFLED[0], A[2], A[1], f32(0), id="unordered"),
    OpCase("SparseToDense", i32([1, 1]), i32([4]), f32(1), f32(0), id="repeated"),
    OpCase("SparseToDense", i32([4]), i32([4]), f32(1), f32(0), id="outside"),
    OpCase("SparseReshape", A[0], A[2], i64([2, -1, 2])),
    OpCase("SparseReshape", EMPTY[0], A[2], i64([-1]), id="empty"),
    OpCase("SparseReshape", A[0], A[2], i64([5, -1]), id="mismatch"),
    OpCase("SparseReorder", *SHUFFLED),
    OpCase("SparseFillEmptyRows", *SHUFFLED, f32(9)),
    OpCase("SparseFillEmptyRows", *EMPTY, f32(9), id="empty"),
    OpCase("SparseFillEmptyRowsGrad", i64([3, 0]), normal(4)),
    OpCase("SparseConcat", *map(list, zip(A, B, strict=True)), attrs={"concat_dim": 1}),
    OpCase("SparseSlice", *A, i64([0, 1]), i64([3, 2])),
    OpCase("SparseSlice", *A, i64([5, 0]), i64([1, 9]), id="outside"),
    OpCase("SparseSliceGrad", normal(1), A[0], i64([2, 1]), i64([[0, 0]])),
    OpCase("SparseSplit", i64(-1), *A, attrs={"num_split": 3}),
    OpCase("SparseAdd", *A, *B, f32(0)),
    OpCase("SparseAdd", *A, *B, f32(50), id="threshold"),
    OpCase("SparseAddGrad", normal(3), A[0], B[0], B[0]),
    OpCase("SparseSparseMaximum", *A, *B),
    OpCase("SparseSparseMinimum", *A, *EMPTY),
    OpCase("SparseTensorDenseAdd", *A, normal(3, 4)),
    OpCase("SparseDenseCwiseAdd", *A, normal(3, 1), grad=0),
    OpCase("SparseDenseCwiseMul", *A, normal(4)),
    OpCase("SparseDenseCwiseMul", *A, f32(3), id="scalar"),
    OpCase("SparseDenseCwiseMul", *A, normal(3), id="mismatch"),
    OpCase("SparseDenseCwiseDiv", *A, normal(3, 1)),
    *[product(a, b) for a in (False, True) for b in (False, True)],
    OpCase("SparseTensorDenseMatMul", *EMPTY, TABLE, id="empty"),
    OpCase("SparseTensorDenseMatMul", *A, TABLE.T, id="mismatch"),
    OpCase("SparseReduceSum", *CUBE, i32([0, -1])),
    OpCase("SparseReduceSum", *CUBE, i32(1), attrs={"keep_dims": True}, id="kept"),
    OpCase("SparseReduceSum", *EMPTY, i32([0, 1]), id="empty"),
    OpCase("SparseReduceSumSparse", *CUBE, i32([2]), attrs={"keep_dims": True}),
    OpCase("SparseReduceMax", A[0], -abs(A[1]), A[2], i32([1])),
    OpCase("SparseReduceMaxSparse", *CUBE, i32([0])),
    OpCase("SparseSoftmax", *CUBE),
    OpCase("SparseBincount", *IDS, i64(3), A[1]),
    OpCase("SparseBincount", *IDS, i64(2), f32([]), attrs={"binary_output": True}, id="binary"),
    OpCase("SparseCrossV2", [A[0]], [IDS[1]], [A[2]], [MEMBERS], np.array(b"_", object)),
    *[OpCase(f"SparseSegment{kind}", TABLE, PICKS, SEGMENTS) for kind in KINDS],
    *[
        OpCase(f"SparseSegment{kind}{variant}", TABLE, PICKS, SEGMENTS, i32(4))
        for kind in KINDS
        for variant in ("WithNumSegments", "Grad", "GradV2")
    ],
    OpCase("SparseSegmentSum", TABLE, i32([]), i32([]), id="empty"),
    OpCase("SparseSegmentSum", TABLE, PICKS, SEGMENTS[::-1], id="unordered"),
    OpCase("SparseSegmentSum", TABLE, PICKS + 1, SEGMENTS, id="outside"),
    set_case("DenseToDense", "a-b", MEMBERS, MEMBERS[::-1]),
    set_case("DenseToDense", "union", MEMBERS, MEMBERS[:2]),
    set_case("DenseToSparse", "b-a", MEMBERS, *IDS),
    set_case("SparseToSparse", "intersection", *WORDS, *WORDS),
    OpCase("SetSize", *IDS),
    OpCase("EditDistance", *IDS, A[0][:2], i64([0, 2]), A[2]),
    OpCase("EditDistance", *IDS, *OTHER_IDS, attrs={"normalize": False}, id="counted"),
    *[Program(name, function) for name, function in CALLS.items()],
    Program("embedding-gradient", embedding_gradient, traced=False),
    Program("fed-and-fetched", fed_and_fetched, traced=False),
    Program("through-a-function", through_a_function, traced=False),
]
