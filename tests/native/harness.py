"""Checks an op's native lowering against its NumPy kernel."""

import contextlib

import numpy as np

from headrace import _native
from headrace._engine.backends.cpu.lowering import implied_attrs
from headrace._engine.backends.cpu.single_op import build_plan
from headrace._engine.core.lookup import find_op


@contextlib.contextmanager
def native_settings(instruction_set=None, threads=None):
    before = _native.instruction_set(), _native.thread_count()
    _native.use_instruction_set(instruction_set or before[0])
    _native.set_thread_count(threads or before[1])
    try:
        yield
    finally:
        _native.use_instruction_set(before[0])
        _native.set_thread_count(before[1])


def _as_array(value):
    if isinstance(value, (np.ndarray, np.generic)):
        return np.asarray(value)
    array = np.asarray(value)
    return array.astype({"i": np.int32, "f": np.float32}.get(array.dtype.kind, array.dtype))


def _prepared(op_type, inputs, attrs):
    """The op, its flat input arrays and all its attributes. A list input is given as a list."""
    op = find_op(op_type)
    assert op is not None, f"there is no op named {op_type}"
    grouped, flat = [], []
    for arg, value in zip(op.signature.inputs, inputs, strict=True):
        arrays = [_as_array(each) for each in (value if arg.is_list else [value])]
        grouped.append(arrays if arg.is_list else arrays[0])
        flat += arrays
    attrs = implied_attrs(op_type, grouped) | op.signature.normalize_attrs(attrs)
    return op, flat, op.signature.complete_attrs(attrs)


def native_plan(op_type, *inputs, stable=(), **attrs):
    """The op's plan, or None if its rule declines."""
    op, arrays, attrs = _prepared(op_type, inputs, attrs)
    return build_plan(op, attrs, arrays, stable)


def run_native(op_type, *inputs, stable=(), **attrs):
    """The native results, or None if the kernel reports bad data."""
    op, arrays, attrs = _prepared(op_type, inputs, attrs)
    plan = build_plan(op, attrs, arrays, stable)
    assert plan is not None, f"{op_type} was not lowered"
    return plan.run(arrays)


def _assert_close(actual, expected, tol, where):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected, err_msg=where)
    else:
        if tol is None:
            tol = 1e-12 if expected.dtype in (np.float64, np.complex128) else 1e-5
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(
            actual.astype(wide), expected.astype(wide), rtol=tol, atol=tol, err_msg=where
        )


def check_native(op_type, *inputs, stable=(), tol=None, **attrs):
    """Assert that an op lowers and matches its NumPy kernel on every instruction set.

    `stable` lists the flat positions of inputs to treat as constants, and `tol` is both the
    relative and the absolute tolerance. One and two threads must give the same bits.
    """
    op, arrays, full_attrs = _prepared(op_type, inputs, attrs)
    originals = [array.tobytes() for array in arrays]
    with np.errstate(all="ignore"):
        expected = op.bind_kernel(full_attrs)(*arrays)
    for instruction_set in _native.instruction_sets():
        where, runs = f"{op_type} on {instruction_set}", []
        for threads in (1, 2):
            with native_settings(instruction_set, threads):
                runs.append(run_native(op_type, *inputs, stable=stable, **attrs))
            assert runs[-1] is not None, f"{where} reported bad data"
        for one, two, wanted in zip(*runs, expected, strict=True):
            _assert_close(one, wanted, tol, where)
            assert one.tobytes() == two.tobytes(), f"{where} depends on the number of threads"
        assert [array.tobytes() for array in arrays] == originals, f"{where} changed an input"
    return runs[0]
