"""Workers, and runs that must repeat exactly."""

import pytest


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_run_whatever_the_parent_is_doing(run_program, method):
    run_program("workers", method)


def test_a_seeded_run_gives_the_same_bits_with_any_number_of_threads(run_program):
    outputs = {
        run_program("seeded_training", HEADRACE_THREADS=count, PYTHONHASHSEED=str(index))
        for index, count in enumerate("122")
    }
    assert len(outputs) == 1
    assert "nan" not in outputs.pop()
