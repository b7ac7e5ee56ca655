"""Feeds damaged files to the readers, and reports whatever is not a clear error.

    python -m tests.fuzz [--cases N] [--first SEED] [TARGET ...]

A case depends only on its target and its seed, so `--first SEED --cases 1 TARGET` repeats it.
"""

import argparse
import contextlib
import dis
import faulthandler
import os
import random
import resource
import signal
import sys
import tempfile
import traceback
import warnings

import headrace as tf
from tests.fuzz.targets import TARGETS, Run

SECONDS_TO_READ, SECONDS_TO_RUN = 10, 1  # Of processor time, so that a busy machine is no fault.
SPARE_BYTES = 1 << 30
PACKAGE = os.path.dirname(tf.__file__)
REFUSALS = (ValueError, TypeError, NotImplementedError, OSError, RuntimeError, LookupError)


class OutOfTime(BaseException):
    pass


def _out_of_time(*_):
    raise OutOfTime


def _is_raised_by_us(error):
    """Whether one of our `raise` statements made the error, and so someone worded it."""
    entry = error.__traceback__
    while entry.tb_next:
        entry = entry.tb_next
    code = entry.tb_frame.f_code
    is_raise = dis.opname[code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
    return is_raise and code.co_filename.startswith(PACKAGE)


def is_clear(error, is_run):
    if isinstance(error, OutOfTime):
        return is_run
    if "\x1b" in str(error):
        return False
    if isinstance(error, tf.errors.ResourceExhaustedError):
        return is_run or "limit" in error.message
    if isinstance(error, tf.errors.OpError):
        return not isinstance(error, (tf.errors.UnknownError, tf.errors.InternalError))
    is_stray = isinstance(error, (KeyError, IndexError, RecursionError))
    return isinstance(error, REFUSALS) and not is_stray and _is_raised_by_us(error)


def _fault_of(step):
    is_run = isinstance(step, Run)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_TO_RUN if is_run else SECONDS_TO_READ)
        try:
            (step.step if is_run else step)()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except (Exception, OutOfTime) as error:
        return None if is_clear(error, is_run) else error
    return None


def fuzz(name, seeds, seen):
    """Print each fault that is at a new place."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        attempt = TARGETS[name]()
        for seed in seeds:
            faulthandler.dump_traceback_later(300, exit=True)  # A deadlock, or a deaf native loop.
            for error in filter(None, map(_fault_of, attempt(random.Random(seed)))):
                frames = traceback.extract_tb(error.__traceback__)
                ours = [f for f in frames if f.filename.startswith(PACKAGE)] or frames
                places = [f"{os.path.basename(f.filename)}:{f.lineno}" for f in ours[:-5:-1]]
                if (places[0], type(error)) not in seen:
                    seen.add((places[0], type(error)))
                    print(f"{name} {seed}: {error!r:.200}\n    {' < '.join(places)}", flush=True)


def _limit_memory():
    with contextlib.suppress(FileNotFoundError), open("/proc/self/statm") as file:
        limit = int(file.read().split()[0]) * resource.getpagesize() + SPARE_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--cases", type=int, default=2000, help="for each target")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options = parser.parse_args()
    os.environ["HEADRACE_FULL_TRACEBACKS"] = "1"
    tf.config.threading.set_intra_op_parallelism_threads(1)  # Stacks count against the limit.
    warnings.simplefilter("ignore")
    faulthandler.enable()
    signal.signal(signal.SIGVTALRM, _out_of_time)
    _limit_memory()
    seen = set()
    for name in options.targets:
        fuzz(name, range(options.first, options.first + options.cases), seen)
    print(f"{len(seen)} faults in {options.cases * len(options.targets)} cases")
    sys.exit(bool(seen))


main()
