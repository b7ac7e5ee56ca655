import numpy as np

import headrace as tf
from headrace.test import _modes


class AssertionsTest(tf.test.TestCase):
    def test_they_pass_and_fail(self):
        x = tf.constant([1.0, 2.0])
        rows = [
            (self.assertAllClose, ({"a": [x, 1]}, {"a": [[1, 2], 1]}), (x, [1, 2.1])),
            (self.assertAllEqual, (tf.constant(["a"]), ["a"]), (x, [[1, 2]])),
            (self.assertNotAllEqual, (x, -x), (x, x)),
            (self.assertAllCloseAccordingToType, (np.float16(1), 1.0005), (x, x + 0.001)),
            (self.assertAllInRange, (x, 1, 2), (x, 1, 2, True)),
            (self.assertAllInSet, (x, {1, 2, 3}), (x, {1})),
            (self.assertNear, (1, 1.5, 0.5), (1, 1.6, 0.5)),
            (self.assertDTypeEqual, (x, np.float32), (x, np.float64)),
            (self.assertShapeEqual, (np.ones(2), x), (np.ones(3), x)),
        ]
        for check, good, bad in rows:
            check(*good)
            self.assertRaises(AssertionError, check, *bad)
        with self.assertRaisesOpError("broadcast"):
            x + tf.ones(3)

    def test_gradients_are_compared_with_differences(self):
        exact, numeric = tf.test.compute_gradient(lambda z: z * z, [np.array([1 + 2j])])
        self.assertAllClose(exact, [[[2, -4], [4, 2]]])
        self.assertAllClose(exact, numeric)

    def test_modes_really_switch(self):
        seen = []

        @_modes.run_in_graph_and_eager_modes
        def test(case):
            v = tf.Variable(2.0)
            case.evaluate(v.initializer)
            seen.append((tf.executing_eagerly(), case.evaluate(v * 2)))

        test(self)
        self.assertEqual(seen, [(False, 4), (True, 4)])
