"""Ways to put the engine under load."""

import collections
import concurrent.futures
import gc
import sys
import threading
import weakref

THREADS = 8


def in_threads(work):
    """The results of `work(index)` in threads that start together and interleave finely."""
    start = threading.Barrier(THREADS)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda index: (start.wait(), work(index))[1], range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def _census():
    while gc.collect():
        pass
    # The bounded caches of plans have such keys, and take thousands of rounds to fill.
    kept = [each for each in gc.get_objects() if type(each) not in (tuple, weakref.ref)]
    return collections.Counter(type(each).__name__ for each in kept)


def assert_leaves_nothing(work, rounds=20, warm_up=5):
    """Check that `work(index)` does not leave an object behind in each round."""
    for index in range(warm_up):
        work(index)
    gc.collect()
    gc.freeze()  # So that only what is made from now on is searched.
    try:
        for index in range(warm_up, warm_up + rounds):
            work(index)
        left = _census()
        blocks = sys.getallocatedblocks()
        for index in range(warm_up + rounds, warm_up + 2 * rounds):
            work(index)
        grown = _census() - left
        blocks = sys.getallocatedblocks() - blocks  # Strings and arrays are not in the census.
    finally:
        gc.unfreeze()
    assert max(grown.values(), default=0) < rounds // 2, grown.most_common(8)
    assert blocks < 10 * rounds + 200
