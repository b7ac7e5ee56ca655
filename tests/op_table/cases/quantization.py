"""Quantization."""

from tests.op_table.case import OpCase, Program, f32, i32, normal

X, UP = normal(4, 3) * 2, normal(4, 3, seed=1)
WHOLE, CHANNELS = (f32(-1.3), f32(2.1)), (f32([-1, 0.5, -3]), f32([1, 2, -1]))
FEW = {"num_bits": 3, "narrow_range": True}


def rounded(op, *inputs, id="", **attrs):
    return OpCase(op, *inputs, attrs=attrs, id=id, grad=0)


def there_and_back(mode):
    def program(tf):
        q, results = tf.quantization, []
        for dtype in (tf.qint8, tf.quint8, tf.qint16):
            for bounds, axis in ((WHOLE, None), (CHANNELS, -1))[: 1 + (mode != "MIN_FIRST")]:
                parts = q.quantize(tf.constant(X), *bounds, dtype, mode, axis=axis)
                results += [*parts, q.dequantize(*parts, mode, axis=axis)]
        return results

    return Program(mode, program, covers="QuantizeV2 Dequantize", tol=1e-4)


def gradients(tf):
    q, results = tf.quantization, []
    for function, bounds in (
        (lambda x, *_: q.fake_quant_with_min_max_args(x, -1, 2), WHOLE),
        (q.fake_quant_with_min_max_vars, WHOLE),
        (q.fake_quant_with_min_max_vars_per_channel, CHANNELS),
        (q.quantize_and_dequantize, WHOLE),
        (lambda *inputs: q.quantize_and_dequantize_v2(*inputs, range_given=True), WHOLE),
    ):
        inputs = [tf.constant(x) for x in (X, *bounds)]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        results += [y, tape.gradient(y, inputs, tf.constant(UP), "zero")]
    return results


def other_names(tf):
    v1 = tf.compat.v1
    return [
        v1.fake_quant_with_min_max_args_gradient(UP, X, -1, 1),
        v1.fake_quant_with_min_max_vars_gradient(UP, X, *WHOLE),
        v1.fake_quant_with_min_max_vars_per_channel_gradient(UP, X, *CHANNELS),
        v1.quantize_v2(X, -3, 3, tf.qint8, "SCALED", "name", "HALF_TO_EVEN", narrow_range=True),
    ]


CASES = [
    rounded("FakeQuantWithMinMaxArgs", X),
    rounded("FakeQuantWithMinMaxArgs", X, min=0.1, max=2.0, id="few", **FEW),
    rounded("FakeQuantWithMinMaxArgs", X, min=1.0, max=1.0, id="empty-range"),
    rounded("FakeQuantWithMinMaxArgsGradient", UP, X, min=-1.0, max=1.0),
    rounded("FakeQuantWithMinMaxVars", X, *WHOLE, **FEW),
    rounded("FakeQuantWithMinMaxVars", X, f32(0), f32(0), id="zero-range"),
    rounded("FakeQuantWithMinMaxVarsGradient", UP, X, *WHOLE),
    rounded("FakeQuantWithMinMaxVarsGradient", UP, X, f32(0), f32(0), id="zero-range"),
    rounded("FakeQuantWithMinMaxVarsPerChannel", X, *CHANNELS),
    rounded("FakeQuantWithMinMaxVarsPerChannelGradient", UP, X, *CHANNELS),
    rounded("QuantizeAndDequantizeV2", X, *WHOLE, **FEW),
    rounded("QuantizeAndDequantizeV2", X, *CHANNELS, axis=1, round_mode="HALF_UP", id="channels"),
    rounded("QuantizeAndDequantizeV3", X, *WHOLE, i32(4), signed_input=False),
    rounded("QuantizeAndDequantizeV4", X, *WHOLE, range_given=True),
    OpCase("QuantizeAndDequantizeV4Grad", UP, X, *WHOLE),
    *map(there_and_back, ["MIN_COMBINED", "MIN_FIRST", "SCALED"]),
    Program("gradients", gradients),
    Program("other-names", other_names),
]
