import numpy as np

from tests.op_table.case import OpCase, Program, f32, i32, i64, integers, normal
from tests.op_table.cases.arithmetic import NAN, each

SORTED = "SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd"
COUNTED = "SegmentSumV2 SegmentMaxV2 SegmentMinV2 SegmentProdV2"
UNSORTED = "UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd"
X, IDS, TABLE = normal(5, 2), i32([0, 0, 2, 2, 2]), i32([[1, 1, 4], [0, 2, 2]])

CASES = [
    *each(SORTED, X, IDS),
    *each(SORTED, integers(-9, 9, 5), i64(IDS), id="int"),
    *each(SORTED, normal(0, 2), i32([]), id="empty"),
    *each("SegmentSum SegmentMax", X.astype(np.float16), IDS, id="half"),
    # On a CPU, TensorFlow has these only through XLA.
    Program(
        "counted",
        lambda tf: tf.function(
            lambda x: [
                getattr(tf.raw_ops, op)(data=x, segment_ids=IDS, num_segments=4)
                for op in COUNTED.split()
            ],
            jit_compile=True,
        )(X),
        covers=COUNTED,
        traced=False,
    ),
    *each(UNSORTED, X, i32([1, -1, 0, 1, 0]), i32(2)),
    *each(UNSORTED, integers(-9, 9, 2, 3), TABLE, i32(5), id="int"),
    *each(UNSORTED, f32([-np.inf, np.inf, NAN, 1]), i32([0, 1, 2, 2]), i32(4), id="inf", grad=0),
    OpCase("UnsortedSegmentMax", X, IDS, i32(4), id="no-rows", grad=0),
    OpCase("UnsortedSegmentProd", f32([0, 2, 0, 0, 3]), IDS, i32(3), id="zeros", grad=1),
    OpCase("UnsortedSegmentMax", X, IDS, i32(2), id="too-few"),
    OpCase("SegmentSum", X, IDS[::-1], id="unsorted"),
    OpCase("SegmentSum", X, IDS[1:], id="short"),
    *[OpCase("NearestNeighbors", X, normal(3, 2), i64(k), id=str(k)) for k in (1, 4)],
    OpCase("Bincount", TABLE, i32(3), f32([])),
    OpCase("Bincount", i32([-1]), i32(3), f32([]), id="negative"),
    OpCase("DenseBincount", TABLE, i32(3), normal(2, 3)),
    OpCase("DenseBincount", i64(IDS), i64(4), i32([]), id="binary", attrs={"binary_output": True}),
    OpCase("HistogramFixedWidth", f32([-1, 0, 1.5, 2, 5, 15]), f32([0, 5]), i32(5)),
    OpCase("HistogramFixedWidth", f32([NAN]), f32([0, 5]), i32(5), id="nan"),
    OpCase("HistogramFixedWidth", X, f32([1, 1]), i32(5), id="no-range"),
    OpCase("Bucketize", f32([-5, 0, 0.1, 10, 50]), attrs={"boundaries": [0.0, 0.1, 10.0]}),
    Program(
        "sorted",
        lambda tf: [
            getattr(tf.math, f"segment_{name}")(X, IDS)
            for name in ("sum", "mean", "max", "min", "prod")
        ],
    ),
    Program(
        "unsorted",
        lambda tf: [
            getattr(tf.math, f"unsorted_segment_{name}")(normal(2, 3, 2), TABLE - 1, 4)
            for name in ("sum", "mean", "max", "min", "prod", "sqrt_n")
        ],
    ),
    Program(
        "bincount",
        lambda tf: [
            tf.math.bincount(TABLE),
            tf.math.bincount(IDS, X[:, 0], minlength=5),
            tf.math.bincount(TABLE, maxlength=3, dtype=tf.float32),
            tf.math.bincount(i32([])),
            tf.math.bincount(TABLE, axis=-1, binary_output=True),
            tf.compat.v1.bincount([1, 1, 3]),
        ],
    ),
    Program(
        "confusion_matrix",
        lambda tf: [
            tf.math.confusion_matrix([1, 2, 2], [2, 2, 0]),
            tf.math.confusion_matrix([1, 1], [[0], [0]], 3, [0.5, 2.0], tf.float64),
            tf.compat.v1.confusion_matrix([1, 0], [1, 1], 2, tf.int64),
        ],
    ),
    Program("too-few-classes", lambda tf: tf.math.confusion_matrix([1, 2], [0, 0], 2)),
    Program(
        "histograms",
        lambda tf: [
            tf.histogram_fixed_width(X, [-1, 1], 4),
            tf.histogram_fixed_width_bins(X, [-1.0, 1.0], 4),
        ],
    ),
]
