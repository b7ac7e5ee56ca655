"""How many threads compute."""

from __future__ import annotations

from headrace import _native

_requested = {"intra": 0, "inter": 0}


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Set the number of threads that share the work of an op. 0 means one for each usable core."""
    if num_threads < 0:
        raise ValueError(f"num_threads must not be negative, got {num_threads}.")
    _native.set_thread_count(num_threads)
    _requested["intra"] = num_threads


def get_intra_op_parallelism_threads() -> int:
    """What `set_intra_op_parallelism_threads` last set."""
    return _requested["intra"]


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """A hint: the ops of one call run one after another."""
    _requested["inter"] = num_threads


def get_inter_op_parallelism_threads() -> int:
    """What `set_inter_op_parallelism_threads` last set."""
    return _requested["inter"]
