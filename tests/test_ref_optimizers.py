import numpy as np
import pytest

import headrace as tf
from headrace._engine.core.lookup import find_op
from tests.op_table.cases.optimizers import TESTED_ELSEWHERE


@pytest.mark.parametrize("op_type", sorted(TESTED_ELSEWHERE))
def test_a_step_on_reference_variables_equals_that_on_resources(op_type):
    arguments = find_op(op_type).signature.inputs
    given = {"indices": [1, 0], "grad": [1.0, -2.0], "delta": [1.0, -2.0], "lr_power": -0.5}
    others = {arg.name: given.get(arg.name, 0.25) for arg in arguments if not arg.is_ref}
    start = {arg.name: [0.5, 0.75] for arg in arguments if arg.is_ref}
    variables = {name: tf.Variable(value) for name, value in start.items()}
    getattr(tf.raw_ops, f"Resource{op_type}")(
        **{k: v.handle for k, v in variables.items()}, **others
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        refs = {name: tf.raw_ops.VariableV2(shape=[2], dtype=tf.float32) for name in start}
        session.run([tf.raw_ops.Assign(ref=refs[name], value=start[name]) for name in start])
        result = session.run(getattr(tf.raw_ops, op_type)(**refs, **others))
    np.testing.assert_allclose(result, variables["var"], 1e-5)
