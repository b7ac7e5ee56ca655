"""Ops that only occur in files. Most run in the recorded graphs of `tests/graph_files`."""

from tests.op_table.case import Program

_FLOW = ["Switch", "Merge", "Enter", "Exit", "NextIteration", "Identity"]
_UPDATES = ["Update", "Add", "Sub", "Min", "Max"]
_ARRAYS = ["", "Grad", "Write", "Scatter", "Split", "Read", "Size", "Gather", "Concat", "Close"]
TESTED_ELSEWHERE = [
    *_FLOW[:-1],
    *(f"Ref{name}" for name in _FLOW),
    *(f"Scatter{name}" for name in [*_UPDATES, "Mul", "Div"]),
    *(f"ScatterNd{name}" for name in _UPDATES),
    *(f"TensorArray{name}V3" for name in _ARRAYS),
    *(f"Stack{name}{version}" for name in ("", "Push", "Pop") for version in ("", "V2")),
    "StackCloseV2", "LoopCond", "ControlTrigger", "SymbolicGradient", "Variable", "VariableV2",
    "TemporaryVariable", "DestroyTemporaryVariable", "IsVariableInitialized", "Assign",
    "AssignAdd", "AssignSub", "StridedSliceAssign", "CountUpTo",
]  # fmt: skip


def count_up(tf):
    counter = tf.Variable(3)
    tf.raw_ops.DisableCopyOnRead(resource=counter.handle)
    return [tf.raw_ops.ResourceCountUpTo(resource=counter.handle, limit=5, T=tf.int32), counter]


def count_too_far(tf):
    counter = tf.Variable(3)
    return tf.raw_ops.ResourceCountUpTo(resource=counter.handle, limit=3, T=tf.int32)


CASES = [
    Program("count-up", count_up, traced=False, covers="ResourceCountUpTo DisableCopyOnRead"),
    Program("count-too-far", count_too_far),
]
