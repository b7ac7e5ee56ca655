"""Ways to put the engine under load."""

import collections
import concurrent.futures
import gc
import itertools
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


def assert_leaves_nothing(work, rounds=8):
    """Check that `work(index)` does not leave objects behind, time after time."""
    indices = itertools.count()

    def census_after(count):
        for index in itertools.islice(indices, count):
            work(index)
        return _census()

    census_after(3)
    gc.freeze()  # So that only what is made from now on is searched.
    try:
        first, second, third = [census_after(rounds) for _ in range(3)]
    finally:
        gc.unfreeze()
    grown = (second - first) & (third - second)  # A cache that fills once is no leak.
    assert max(grown.values(), default=0) < rounds // 2, grown.most_common(8)
