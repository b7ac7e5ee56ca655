"""Assertions about arrays and tensors."""

from __future__ import annotations

import contextlib
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from absl.testing import absltest

from headrace._engine.core import dtypes, errors, nest
from headrace._engine.core.convert import is_tensor, string_array
from headrace._engine.core.shape import TensorShape


def _holds_tensors(value: Any) -> bool:
    return any(map(is_tensor, nest.flatten(value)))


def _comparison(holds: Callable[[Any, Any], Any], wording: str) -> Any:
    def method(self: ArrayAssertions, a: Any, comparison_target: Any) -> None:
        values, bound = self._array(a), self._array(comparison_target)
        self.assertTrue(np.all(holds(values, bound)), f"Not all of {values} are {wording} {bound}.")

    method.__doc__ = f"Assert that every element of `a` is {wording} the target."
    return method


class ArrayAssertions(absltest.TestCase):
    """Each assertion takes arrays, tensors, or anything that converts to them."""

    def evaluate(self, tensors: Any) -> Any:
        raise NotImplementedError

    def _plain(self, value: Any) -> Any:
        if not _holds_tensors(value):
            return value
        leaves = nest.flatten(value)
        values = iter(self.evaluate([leaf for leaf in leaves if is_tensor(leaf)]))
        return nest.pack_sequence_as(value, [next(values) if is_tensor(x) else x for x in leaves])

    def _array(self, value: Any) -> np.ndarray:
        value = self._plain(value)
        value = value.as_list() if isinstance(value, TensorShape) else value
        array = np.asarray(value)
        if array.dtype.kind in "SU":
            return string_array(value)
        is_narrow_float = array.dtype.kind == "V" and not array.dtype.names
        return array.astype(np.float32) if is_narrow_float else array

    def _pairs(self, a: Any, b: Any, msg: str | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Matching arrays from two structures."""
        a, b = (x.to_list() if hasattr(x, "to_list") else self._plain(x) for x in (a, b))
        a, b = (x._asdict() if hasattr(x, "_asdict") else x for x in (a, b))
        if isinstance(a, Mapping) or isinstance(b, Mapping):
            self.assertTrue(
                isinstance(a, Mapping) and isinstance(b, Mapping), "Only one is a dict."
            )
            self.assertCountEqual(a.keys(), b.keys(), msg)
            parts = [(a[key], b[key]) for key in a]
        else:
            try:
                left, right = self._array(a), self._array(b)
                nested = any(nest.is_nested(x.flat[0]) for x in (left, right) if x.size)
            except ValueError:  # Rows of different lengths.
                nested = True
            if not nested:
                self.assertEqual(left.shape, right.shape, f"The shapes differ. {msg or ''}")
                yield left, right
                return
            self.assertEqual(len(a), len(b), f"The lengths differ. {msg or ''}")
            parts = list(zip(a, b, strict=True))
        for x, y in parts:
            yield from self._pairs(x, y, msg)

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        """Assert that two arrays, or nests of them, have one shape and nearly the same values."""
        for x, y in self._pairs(a, b, msg):
            np.testing.assert_allclose(x, y, rtol, atol, err_msg=msg or "")

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        """Like `assertAllClose`, with looser limits for narrower types."""
        a, b = self._plain(a), self._plain(b)
        single = float_rtol, float_atol
        limits = {"float32": single, "complex64": single, "float16": (half_rtol, half_atol)}
        limits["bfloat16"] = bfloat16_rtol, bfloat16_atol
        for value in (a, b):
            looser = limits.get(np.asarray(value).dtype.name, (0, 0))
            rtol, atol = max(rtol, looser[0]), max(atol, looser[1])
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        """Assert that two arrays have one shape and the same values. NaN equals NaN."""
        for x, y in self._pairs(a, b, msg):
            np.testing.assert_array_equal(x, y, err_msg=msg or "")

    def _assert_fails(self, check: Callable[[], None], message: str) -> None:
        try:
            check()
        except AssertionError:
            return
        self.fail(message)

    def assertNotAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        """Assert that `assertAllClose` fails."""
        self._assert_fails(lambda: self.assertAllClose(a, b, rtol, atol), msg or "All are close.")

    def assertNotAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        """Assert that `assertAllEqual` fails."""
        self._assert_fails(lambda: self.assertAllEqual(a, b), msg or "All are equal.")

    assertAllGreater = _comparison(operator.gt, "greater than")
    assertAllGreaterEqual = _comparison(operator.ge, "at least")
    assertAllLess = _comparison(operator.lt, "less than")
    assertAllLessEqual = _comparison(operator.le, "at most")

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        """Assert that every element lies between the bounds."""
        values = self._array(target)
        (self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual)(
            values, lower_bound
        )
        (self.assertAllLess if open_upper_bound else self.assertAllLessEqual)(values, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        """Assert that every element is one of `expected_set`."""
        self.assertEmpty(np.setdiff1d(self._array(target), self._array(list(expected_set))))

    def assertNear(self, f1: Any, f2: Any, err: float, msg: str | None = None) -> None:
        """Assert that two numbers differ by at most `err`."""
        self.assertAllClose(self._array(f1).squeeze(), self._array(f2).squeeze(), 0, err, msg)

    assertArrayNear = assertNear

    def assertNDArrayNear(
        self, ndarray1: Any, ndarray2: Any, err: float, msg: str | None = None
    ) -> None:
        """Assert that the norm of the difference is below `err`."""
        self.assertLess(np.linalg.norm(self._array(ndarray1) - self._array(ndarray2)), err, msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        """Assert the dtype of an array or tensor."""
        self.assertEqual(dtypes.as_dtype(np.asarray(self._plain(target)).dtype), expected_dtype)

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: str | None = None) -> None:
        """Assert that two arrays or tensors have the same static shape."""
        self.assertEqual(TensorShape(input_a.shape), TensorShape(input_b.shape), msg)

    def assertDeviceEqual(self, device1: Any, device2: Any, msg: str | None = None) -> None:
        """Assert that two names mean the same device."""
        first, second = (str(d or "").lower().replace("device:", "") for d in (device1, device2))
        self.assertEqual(first, second, msg)

    def assertProtoEquals(
        self, expected_message_maybe_ascii: Any, message: Any, msg: Any = None
    ) -> None:
        """Assert that a message equals another, which may be given as text."""
        from google.protobuf import text_format

        expected = expected_message_maybe_ascii
        if isinstance(expected, (str, bytes)):
            expected = text_format.Parse(expected, type(message)())
        self.assertMultiLineEqual(str(expected), str(message), msg)

    @contextlib.contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        """Assert that the block raises an error that matches a pattern or a predicate."""
        with self.assertRaises(exception_type) as caught:
            yield
        test, error = expected_err_re_or_predicate, caught.exception
        matches = test(error) if callable(test) else re.search(test, str(error))
        self.assertTrue(matches, f"Unexpected error: {error}")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        """Assert that the block raises a matching `tf.errors.OpError`."""
        return self.assertRaisesWithPredicateMatch(errors.OpError, expected_err_re_or_predicate)

    def assertRaisesIncompatibleShapesError(
        self, exception_type: Any = errors.InvalidArgumentError
    ) -> Any:
        """Assert that the block raises an error about shapes that do not fit together."""
        return self.assertRaisesRegex(exception_type, "[Ii]ncompatible|broadcast|must be equal")

    # Python 3.12 dropped these names, and old tests still use them.
    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex
    assertRegexpMatches = absltest.TestCase.assertRegex
    assertNotRegexpMatches = absltest.TestCase.assertNotRegex
    assertItemsEqual = absltest.TestCase.assertCountEqual
    assertEquals = absltest.TestCase.assertEqual
