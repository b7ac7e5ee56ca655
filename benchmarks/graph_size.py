"""Times building a chain of ops and running it three times, for graphs of growing size."""

import time

import headrace as tf


def seconds(ops):
    start = time.perf_counter()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = y = tf.compat.v1.placeholder(tf.float32, [8])
        for _ in range(ops // 2):
            y = tf.tanh(y) + x
        for _ in range(3):
            session.run(y, {x: range(8)})
    return time.perf_counter() - start


if __name__ == "__main__":
    seconds(10)  # The imports.
    for ops in (1_000, 10_000, 100_000):
        print(f"{ops:7} ops {seconds(ops):6.2f} s")
