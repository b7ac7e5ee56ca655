from tests.op_table.case import OpCase, Program, f32, normal


def variable_updates(tf):
    v = tf.Variable([1.0, 2.0])
    v.assign([3.0, 5.0])
    before = v.read_value()
    v.assign_add([1.0, 1.0])
    v.assign_sub([0.5, 0.25])
    return before, v, v.is_initialized(), tf.raw_ops.VariableShape(input=v.handle)


CASES = [
    OpCase("Identity", normal(2, 3)),
    OpCase("IdentityN", [normal(2), normal(1, 3)]),
    OpCase("Snapshot", normal(2)),
    OpCase("StopGradient", normal(2)),
    OpCase("PreventGradient", normal(2), grad=0),
    OpCase("PlaceholderWithDefault", normal(2), attrs={"shape": [None]}),
    OpCase("EnsureShape", normal(2, 3), attrs={"shape": [None, 3]}),
    OpCase("EnsureShape", normal(2, 3), attrs={"shape": [4, 3]}, id="mismatch"),
    Program("constant-filled", lambda tf: tf.constant(7, shape=[2, 2]), covers="Const"),
    Program("constant-reshaped", lambda tf: tf.constant(f32([1, 2, 3, 4]), shape=[2, 2])),
    Program("constant-fraction-as-int", lambda tf: tf.constant(1.5, tf.int32)),
    Program("constant-ragged-rows", lambda tf: tf.constant([[1], [2, 3]])),
    Program("constant-defaults", lambda tf: [tf.constant(x) for x in (1, 2**40, 1.5, "é", [], 1j)]),
    Program(
        "variable-updates",
        variable_updates,
        traced=False,
        covers="ReadVariableOp AssignVariableOp AssignAddVariableOp AssignSubVariableOp "
        "VarIsInitializedOp VariableShape",
    ),
]

TESTED_ELSEWHERE = dict.fromkeys(
    ["NoOp", "Placeholder", "PlaceholderV2", "VarHandleOp"], "tests/test_session.py"
)
