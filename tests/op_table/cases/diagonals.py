import numpy as np

from tests.op_table.case import OpCase, Program, f32, flags, i32, i64, normal
from tests.op_table.cases.arithmetic import gradients

X, FREE = normal(2, 3, 4), i32(-1)
ALIGNMENTS = ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]
BAND, PAD = i32([-1, 2]), np.float32(0)

CASES = [
    OpCase("MatrixDiag", normal(2, 2)),
    OpCase("MatrixDiagPart", X),
    OpCase("MatrixSetDiag", X, normal(2, 3)),
    OpCase("MatrixSetDiag", X, normal(3), id="mismatch"),
    OpCase("MatrixDiagV2", normal(2, 2), i32([0, 1]), FREE, FREE, f32(9), grad=0),
    OpCase("MatrixDiagV3", normal(2), i32(-1), i32(3), FREE, PAD, id="below", grad=0),
    OpCase("MatrixDiagV3", normal(2), i32(0), i32(3), i32(3), PAD, id="too-large"),
    OpCase("MatrixDiagPartV2", X, BAND, f32(9), grad=0),
    OpCase("MatrixDiagPartV3", X, i32(4), PAD, id="outside"),
    OpCase("MatrixDiagPartV3", normal(0, 0), i32(0), PAD, id="empty"),
    OpCase("MatrixSetDiagV2", X, normal(2, 2), i32(2)),
    *[
        case
        for align in ALIGNMENTS
        for options in [{"id": align, "attrs": {"align": align}}]
        for case in (
            OpCase("MatrixDiagV3", normal(4, 3), BAND, i32(3), i32(4), PAD, grad=0, **options),
            OpCase("MatrixDiagPartV3", X[0], BAND, PAD, grad=0, **options),
            OpCase("MatrixSetDiagV3", X[0], normal(4, 3), BAND, **options),
        )
    ],
    OpCase("MatrixBandPart", X, i64(1), i64(0)),
    OpCase("MatrixBandPart", flags(3, 3), i32(0), i32(-1), id="bool"),
    OpCase("MatrixBandPart", X, i64(4), i64(0), id="too-wide"),
    OpCase("Diag", normal(2, 1)),
    OpCase("DiagPart", normal(2, 1, 2, 1)),
    OpCase("DiagPart", X, id="odd-rank"),
    Program(
        "diagonals",
        lambda tf: [
            tf.linalg.diag([1, 2]),
            tf.linalg.diag([1.0, 2], k=1, padding_value=7),
            tf.linalg.diag_part(X),
            tf.linalg.diag_part(X, k=(-1, 1)),
            tf.linalg.trace(X),
            tf.linalg.set_diag(X, X[..., 0]),
            tf.linalg.band_part(X, -1, 0),
            tf.linalg.tensor_diag([1, 2]),
            tf.linalg.tensor_diag_part(X[0, :, :3]),
            tf.compat.v1.diag([1.0]),
            tf.compat.v1.matrix_diag([[1]]),
        ],
    ),
    Program(
        "band-gradients",
        lambda tf: [
            gradients(tf, lambda x: tf.linalg.diag_part(x, k=(-1, 2)) ** 2, X),
            gradients(tf, lambda x: tf.linalg.diag(x, k=(-1, 1), align="LEFT_RIGHT") ** 2, X),
        ],
    ),
    Program(
        "eye",
        lambda tf: [
            tf.eye(2),
            tf.eye(2, 3, [2], tf.int32),
            tf.linalg.eye(tf.constant(3), 1),
            tf.eye(0),
            tf.eye(2, dtype=tf.bool),
            tf.eye(2, batch_shape=tf.constant([1]), dtype=tf.complex64),
        ],
    ),
]
