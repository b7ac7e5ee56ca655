"""Liberties that published libraries take with arguments."""

from tests.op_table.case import Program, normal

TESTED_ELSEWHERE = dict.fromkeys(
    ["CudnnRNN", "CudnnRNNV3", "MutexV2", "MutexLock", "ConsumeMutexLock"],
    "tests/libraries/test_protocols.py",
)


def _transposed(tf):
    shape = tf.concat([[1], tf.constant([4, 2])], 0)
    return tf.nn.conv_transpose(normal(1, 2, 3), normal(2, 2, 3), shape, 2)


CASES = [
    Program("float-tensor-among-sizes", lambda tf: tf.tile([[1, 2]], [tf.constant(2.0), 1])),
    Program("whole-float-seed", lambda tf: tf.random.uniform([2], seed=124.0), traced=False),
    Program("conv-transpose-to-a-tensor-shape", _transposed),
]
