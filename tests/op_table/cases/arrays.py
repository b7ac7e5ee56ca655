"""Ops that make, reshape, join and slice tensors."""

import numpy as np

from tests.op_table.case import OpCase, bfloat16, f32, flags, i32, i64, integers, normal

X, CUBE = normal(2, 3), normal(2, 3, 4)
WORDS = np.array([[b"a", b"bc", b""], [b"d", b"e\0", b"f"]], object)
NONE = i32([])


def cast(x, dtype, id="", **attrs):
    return OpCase("Cast", x, attrs={"DstT": dtype, **attrs}, id=id or f"{x.dtype}-{dtype}", grad=0)


def strided(id, begin, end, strides, x=CUBE, /, **masks):
    attrs = {f"{name}_mask": mask for name, mask in masks.items()}
    return OpCase("StridedSlice", x, i32(begin), i32(end), i32(strides), attrs=attrs, id=id)


def blocks(op, x, layout="NHWC", id=""):
    return OpCase(op, x, attrs={"block_size": 2, "data_format": layout}, id=id)


def patches(padding):
    attrs = {"ksizes": [1, 2, 1, 2, 1], "strides": [1, 1, 2, 2, 1], "padding": padding}
    return OpCase("ExtractVolumePatches", normal(1, 2, 3, 3, 2), attrs=attrs, id=padding)


CASES = [
    OpCase("Cast", X, attrs={"DstT": "complex128"}, id="to-complex"),
    OpCase("Cast", normal(3, dtype=np.complex64), attrs={"DstT": "float64"}, id="from-complex"),
    *[cast(f32([-2.7, 0, 0.5, 100.9]), t) for t in ("int8", "int64", "bool", "half", "bfloat16")],
    cast(f32([np.nan, np.inf, 1e20]), "int32", "not-finite"),
    cast(f32([1.999, -1.999, np.nan]), "bfloat16", "truncated", Truncate=True),
    cast(i32([-1, 300]), "uint8"),
    cast(flags(3), "float32"),
    cast(normal(3, dtype=bfloat16), "float16"),
    cast(np.array([1j, 0, 2], np.complex64), "bool"),
    cast(WORDS, "float32"),
    OpCase("Bitcast", X, attrs={"type": "int32"}),
    OpCase("Bitcast", f32(1), attrs={"type": "uint8"}, id="narrower"),
    OpCase("Bitcast", integers(0, 9, 3, 2), attrs={"type": "int64"}, id="wider"),
    OpCase("Bitcast", integers(0, 9, 3), attrs={"type": "int64"}, id="wrong-size"),
    OpCase("Shape", CUBE, attrs={"out_type": "int64"}),
    OpCase("Shape", f32(1), id="scalar"),
    OpCase("ShapeN", [X, CUBE]),
    OpCase("Size", CUBE),
    OpCase("Rank", CUBE),
    OpCase("Reshape", CUBE, i32([4, -1])),
    OpCase("Reshape", normal(0, 4), i32([-1, 2]), id="empty"),
    OpCase("Reshape", X, i32([4, -1]), id="mismatch"),
    OpCase("Fill", i32([2, 3]), f32(1.5)),
    OpCase("Fill", i64([2]), np.array(b"ab", object), id="text"),
    OpCase("Fill", i32([-1]), f32(1.5), id="negative"),
    OpCase("ZerosLike", WORDS),
    OpCase("OnesLike", flags(2)),
    OpCase("DeepCopy", X),
    OpCase("GuaranteeConst", X),
    OpCase("Empty", i32([2]), attrs={"dtype": "float32", "init": True}),
    OpCase("BroadcastTo", normal(3, 1), i32([2, 3, 2])),
    OpCase("BroadcastTo", X, i32([2, 1]), id="mismatch"),
    OpCase("BroadcastArgs", i32([2, 1, 0]), i32([3, 1])),
    OpCase("BroadcastArgs", i32([2]), i32([3]), id="mismatch"),
    OpCase("BroadcastGradientArgs", i32([2, 1, 1, 4]), i32([3, 1, 1])),
    OpCase("BroadcastGradientArgs", i32([1, 4]), i32([1, 4]), id="same"),
    OpCase("Range", i32(7), i32(-2), i32(-3)),
    OpCase("Range", i32(3), i32(3), i32(1), id="empty"),
    OpCase("Range", i32(3), i32(0), i32(1), id="backward"),
    OpCase("Range", i32(0), i32(3), i32(0), id="zero-step"),
    OpCase("LinSpace", f32(1), f32(2), i32(4)),
    OpCase("ExpandDims", X, i32(-1)),
    OpCase("ExpandDims", X, i64([1]), id="vector"),
    OpCase("ExpandDims", X, i32(3), id="bad-axis"),
    OpCase("Squeeze", normal(1, 2, 1)),
    OpCase("Squeeze", normal(1, 2, 1), attrs={"squeeze_dims": [-1]}, id="axis"),
    OpCase("Squeeze", X, attrs={"squeeze_dims": [0]}, id="not-one"),
    OpCase("Transpose", CUBE, i32([1, 2, 0])),
    OpCase("Transpose", CUBE, i64([-1, 0, 1]), id="negative"),
    OpCase("Transpose", CUBE, i32([0, 0, 1]), id="repeated"),
    OpCase("ConjugateTranspose", normal(2, 3, dtype=np.complex64), i32([1, 0])),
    OpCase("InvertPermutation", i32([2, 0, 1])),
    OpCase("InvertPermutation", i32([2, 0, 2]), id="repeated"),
    OpCase("ReverseV2", CUBE, i32([0, -1])),
    OpCase("ReverseV2", X, NONE, id="no-axes"),
    OpCase("ReverseV2", X, i32([1, -1]), id="repeated"),
    OpCase("Reverse", X, np.array([False, True])),
    OpCase("ReverseSequence", CUBE, i64([3, 0, 2]), attrs={"seq_dim": 2, "batch_dim": 1}),
    OpCase("ReverseSequence", X, i32([4, 0]), attrs={"seq_dim": 1}, id="too-long"),
    OpCase("Roll", CUBE, i32([1, -5, 1]), i32([1, -1, 1])),
    OpCase("Roll", WORDS, i64(1), i32(0), id="scalar"),
    OpCase("Pack", [X, X + 1]),
    OpCase("Pack", [X, X + 1], attrs={"axis": -1}, id="last"),
    OpCase("Pack", [WORDS[0, 0, ...], WORDS[1, 1, ...]], id="text"),
    OpCase("Pack", [X, X.T], id="mismatch"),
    OpCase("Unpack", X, attrs={"num": 3, "axis": -1}),
    OpCase("Unpack", WORDS[1], attrs={"num": 3}, id="text"),
    OpCase("Unpack", X, attrs={"num": 1}, id="mismatch"),
    OpCase("ConcatV2", [X, normal(2, 0), normal(2, 1)], i32(-1)),
    OpCase("ConcatV2", [WORDS, WORDS], i64(0), id="text"),
    OpCase("ConcatV2", [X, X.T], i32(0), id="mismatch"),
    OpCase("ConcatV2", [f32(1), f32(2)], i32(0), id="scalars"),
    OpCase("Concat", i32(0), [X, normal(1, 3)]),
    OpCase("ConcatOffset", i32(1), [i32([2, 3]), i32([2, 1]), i32([2, 4])]),
    OpCase("Split", i32(-1), CUBE, attrs={"num_split": 2}),
    OpCase("Split", i32(0), X, attrs={"num_split": 1}, id="one"),
    OpCase("Split", i32(1), X, attrs={"num_split": 2}, id="uneven"),
    OpCase("SplitV", CUBE, i32([1, -1, 0]), i32(2), attrs={"num_split": 3}),
    OpCase("SplitV", X, i64([1, 1]), i32(1), attrs={"num_split": 2}, id="short"),
    OpCase("Tile", X, i32([2, 2])),
    OpCase("Tile", X, i64([0, 1]), id="empty"),
    OpCase("Tile", f32(1), NONE, id="scalar"),
    OpCase("Tile", X, i32([2]), id="short"),
    OpCase("Slice", CUBE, i32([1, 0, 1]), i32([1, -1, 2])),
    OpCase("Slice", X, i64([2, 0]), i64([0, 3]), id="empty"),
    OpCase("Slice", X, i32([1, 0]), i32([2, 3]), id="outside"),
    strided("plain", [0, -1], [9, -9], [1, -2]),
    strided(
        "masks",
        [1, 0, 0, 0],
        [2, 0, 0, 0],
        [1, 1, 1, -1],
        shrink_axis=1,
        new_axis=2,
        ellipsis=4,
        begin=8,
        end=8,
    ),
    strided("empty", [2], [1], [1]),
    strided("text", [-1, 1], [0, 2], [1, 1], WORDS, shrink_axis=3),
    strided("outside", [2], [3], [1], shrink_axis=1),
    strided("zero-step", [0], [1], [0]),
    strided("too-many", [0, 0, 0], [1, 1, 1], [1, 1, 1], X),
    OpCase("StridedSliceGrad", i32([4, 3]), i32([0]), i32([4]), i32([2]), X),
    OpCase("TensorStridedSliceUpdate", X.T, i32([0]), i32([3]), i32([2]), normal(2)),
    OpCase("Pad", X, i32([[1, 0], [2, 1]])),
    OpCase("Pad", WORDS, i64([[0, 0], [0, 1]]), id="text"),
    OpCase("Pad", X, i32([[-1, 0], [0, 0]]), id="negative"),
    OpCase("PadV2", X, i32([[1, 0], [0, 1]]), f32(7)),
    OpCase("MirrorPad", X, i32([[1, 1], [2, 1]]), attrs={"mode": "REFLECT"}),
    OpCase("MirrorPad", X, i32([[2, 0], [1, 3]]), attrs={"mode": "SYMMETRIC"}, id="symmetric"),
    OpCase("MirrorPad", X, i32([[2, 0], [0, 0]]), attrs={"mode": "REFLECT"}, id="too-wide"),
    OpCase("MirrorPadGrad", normal(4, 6), i32([[1, 1], [2, 1]]), attrs={"mode": "REFLECT"}),
    OpCase("SpaceToBatchND", normal(2, 3, 3, 2), i32([2, 3]), i32([[1, 0], [0, 0]])),
    OpCase("SpaceToBatchND", X, i32([2]), i32([[0, 0]]), id="uneven"),
    OpCase("BatchToSpaceND", normal(6, 2, 1, 2), i32([2, 3]), i32([[1, 0], [0, 1]])),
    OpCase("SpaceToBatch", normal(1, 2, 3, 1), i32([[0, 0], [0, 1]]), attrs={"block_size": 2}),
    OpCase("BatchToSpace", normal(4, 1, 2, 1), i32([[0, 0], [1, 0]]), attrs={"block_size": 2}),
    blocks("SpaceToDepth", normal(1, 2, 6, 2)),
    blocks("SpaceToDepth", normal(1, 3, 2, 1), id="uneven"),
    blocks("DepthToSpace", normal(1, 1, 3, 8)),
    patches("SAME"),
    patches("VALID"),
]

# TensorFlow runs it only after rewriting a graph.
TESTED_ELSEWHERE = {"ParallelConcat": "tests/test_arrays.py"}
