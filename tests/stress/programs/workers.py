"""Starts workers while other threads are in the middle of all kinds of work."""

import faulthandler
import multiprocessing
import sys
import threading

import numpy as np

import headrace as tf

v1 = tf.compat.v1
counter = tf.Variable(tf.zeros([256, 256]))
dataset = tf.data.Dataset.range(6).map(lambda x: x * 2, 2).prefetch(2)
inside, leave = threading.Semaphore(0), threading.Event()


def stall():
    """Stay here, with whatever locks the caller holds, while the workers start."""
    if threading.current_thread().name == "stalling":
        inside.release()
        leave.wait()
    return np.float32(1)


@tf.function
def traced_slowly(x):
    return x + stall()


@tf.function
def step():
    return counter.assign_add(counter @ counter * 0 + 1)


def keep_training():
    while not leave.is_set():
        step()
        tf.random.normal([4], seed=1)


def work(size):
    faulthandler.dump_traceback_later(30, exit=True)
    assert traced_slowly(tf.constant(1.0)) == 2
    before = counter.numpy()
    assert np.all(step() == before + 1)
    assert [int(x) for x in dataset] == [0, 2, 4, 6, 8, 10]
    assert tf.random.normal([4], seed=1).shape == [4]
    with tf.Graph().as_default(), v1.Session() as session:
        assert session.run(tf.reduce_sum(tf.ones([size, size]) @ tf.ones([size, 1]))) == size**2
    return tf.constant([size]), tf.Variable(size), tf.ragged.constant([[size], []])


def check_inherited_iterator(items):
    """An iterator whose threads stayed with the parent fails, and does not wait for them."""
    faulthandler.dump_traceback_later(30, exit=True)
    try:
        list(items)
    except tf.errors.FailedPreconditionError as error:
        assert "fork" in error.message
    else:
        sys.exit("The iterator went on without its threads.")


def main():
    context = multiprocessing.get_context(sys.argv[1])
    items = iter(
        tf.data.Dataset.range(99)
        .map(lambda x: tf.numpy_function(abs, [x], tf.int64), 2)
        .prefetch(2)
    )
    next(items)
    threads = [
        threading.Thread(target=traced_slowly, args=[tf.constant(1.0)], name="stalling"),
        threading.Thread(target=keep_training),
    ]
    for thread in threads:
        thread.start()
    inside.acquire()
    try:
        with context.Pool(2) as pool:
            results = pool.map_async(work, [64, 128]).get(40)
        assert [int(x[0]) + int(v) + int(r[0, 0]) for x, v, r in results] == [192, 384]
        if sys.argv[1] == "fork":
            child = context.Process(target=check_inherited_iterator, args=[items])
            child.start()
            child.join()
            assert child.exitcode == 0
    finally:
        leave.set()
    assert len(list(items)) == 98


if __name__ == "__main__":
    main()
