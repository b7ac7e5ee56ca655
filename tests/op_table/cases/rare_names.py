"""Public names that no family of ops has a use for."""

import numpy as np

from tests.op_table.case import Program, normal, uniform

SPECIAL = """bessel_j0 bessel_k0 bessel_k0e bessel_k1 bessel_k1e bessel_y0 bessel_y1 dawsn expint
fresnel_cos fresnel_sin"""


def special(tf):
    return [getattr(tf.math.special, name)(uniform(0.2, 4, 3)) for name in SPECIAL.split()]


def convolutions(tf):
    return tf.conv(normal(1, 3, 3, 2), normal(2, 2, 2, 1), [1, 1, 1, 1], "VALID")


def questions(tf):
    x = tf.constant([1, 2])
    return [
        tf.is_tensor(x), tf.is_tensor([1]), tf.is_symbolic_tensor(x), tf.inside_function(),
        tf.function(lambda: [tf.inside_function(), tf.is_symbolic_tensor(x + 1)])(),
        tf.get_static_value(x), tf.nest.is_nested([x]), tf.nest.is_nested("text"),
        isinstance(x.dtype, tf.DType), isinstance(tf.TensorSpec([]), tf.TypeSpec),
        tf.get_logger().name, tf.identity_n([x, 1.5]), tf.debugging.check_numerics(1.0, "fine"),
        tf.DeviceSpec.from_string("/job:a/cpu:1").replace(task=2).to_string(),
        tf.IndexedSlicesSpec([None, 2]).is_compatible_with(tf.IndexedSlicesSpec([3, 2])),
    ]  # fmt: skip


def scopes(tf):
    seen = []

    def doubled(create, **options):
        return create(**options | {"initial_value": 2 * options["initial_value"]})

    def traced():
        with tf.name_scope("outer"):
            seen.extend([tf.get_current_name_scope(), isinstance(tf.no_op(), tf.Operation)])
        with tf.init_scope():
            seen.append(tf.executing_eagerly())

    tf.function(traced, autograph=False)()
    with tf.variable_creator_scope(doubled):
        variable = tf.Variable(3.0)
    with tf.GradientTape() as tape:
        unrelated = tf.constant(1.0) * 2
    zero = tape.gradient(unrelated, variable, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return seen, variable, zero


def conversions(tf):
    class Celsius:
        degrees = np.float32(20)

    tf.register_tensor_conversion_function(Celsius, lambda value, **_: tf.constant(value.degrees))
    return tf.convert_to_tensor(Celsius())


def cell_wrappers(tf):
    class Cell:
        state_size = output_size = 2

        def __call__(self, inputs, state, **options):
            return inputs * 2 + state, state + 1

        call = __call__

        def build(self, shape):
            self.built = True

        def zero_state(self, batch_size, dtype):
            return tf.zeros([batch_size, 2], dtype)

        def get_initial_state(self, inputs=None, batch_size=None, dtype=None):
            return self.zero_state(batch_size, dtype)

    x, state = tf.constant(normal(3, 2)), tf.ones([3, 2])
    return [
        tf.nn.RNNCellResidualWrapper(Cell())(x, state),
        tf.nn.RNNCellDeviceWrapper(Cell(), "/cpu:0")(x, state),
        tf.nn.RNNCellDropoutWrapper(Cell(), output_keep_prob=1.0)(x, state),
    ]


CASES = [
    *[Program(f.__name__, f) for f in (special, convolutions, conversions)],
    *[Program(f.__name__, f, traced=False) for f in (questions, scopes, cell_wrappers)],
]
