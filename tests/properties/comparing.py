"""Compares results, allowing each as much error as rounding could cause in it.

A program may amplify rounding, or step over it, as `floor` does. So it is run twice more, with
opposite small errors added to every value, and a result may be off by a few times as much.
"""

import numpy as np

from tests.properties.programs import Instance

ROUNDING = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 2e-6, "float64": 1e-13}
ROUNDING |= {"complex64": 2e-6, "complex128": 1e-13}


def _wide(array):
    return array.astype(complex if array.dtype.kind == "c" else float)


def _largest(array):
    return np.abs(array[np.isfinite(array)]).max(initial=0)


def _shaker(tf, sign):
    rng = np.random.default_rng(0)

    def shake(x):
        if x.dtype.name not in ROUNDING or not tf.executing_eagerly():
            return x
        array = _wide(np.asarray(x.numpy()))
        # Whole numbers, such as the zeros of a ReLU, are exact however they were computed.
        size = sign * ROUNDING[x.dtype.name] * (array != np.round(array))
        scale, shift = rng.uniform(-1, 1, (2, *array.shape)) * size
        typical = np.abs(array[np.isfinite(array)]).sum() / max(1, array.size)
        dtype = x.dtype.as_numpy_dtype
        return x * np.asarray(1 + scale, dtype) + np.asarray(shift * typical, dtype)

    return shake


class Expected:
    """The results of a program, by name, and how far each may be missed."""

    def __init__(self, tf, instance, results=None, resized=False):
        self.program, self.arrays = instance.program, instance.arrays(resized)
        self.results = results or instance.observe(arrays=self.arrays)
        self._tf, self._gradients, self._noise = tf, instance.gradients, None

    def noise(self, name):
        if self._noise is None:
            shaken = [_shaker(self._tf, sign) for sign in (1, -1, 0)]
            instances = [Instance(self._tf, self.program, self._gradients, s) for s in shaken]
            self._noise = [instance.observe(arrays=self.arrays) for instance in instances]
        *others, plain = (_wide(results[name]) for results in self._noise)
        return max(_largest(x - plain) if x.shape == plain.shape else np.inf for x in others)

    def difference(self, name, got):
        """How a result is wrong, or None."""
        wanted = self.results[name]
        if got.dtype != wanted.dtype:
            return f"{name} is {got.dtype}, not {wanted.dtype}"
        if got.shape != wanted.shape:
            is_unsure = self.noise(name) == np.inf
            return None if is_unsure else f"{name} has shape {got.shape}, not {wanted.shape}"
        rounding, got, wanted = ROUNDING.get(got.dtype.name, 0), _wide(got), _wide(wanted)
        with np.errstate(all="ignore"):
            same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
            error = np.nan_to_num(np.abs(got - wanted)[~same], nan=np.inf, posinf=np.inf).max(
                initial=0
            )
            allowed = 4 * rounding * max(1, _largest(wanted))
            if error <= allowed or error <= (allowed := allowed + 4 * self.noise(name)):
                return None
        return f"{name} is off by {error:.3g}, where {allowed:.3g} is allowed"

    def differences(self, results):
        assert results.keys() == self.results.keys()
        return [text for name in self.results if (text := self.difference(name, results[name]))]

    def check(self, way, results):
        differences = self.differences(results)
        assert not differences, f"{way}: " + "; ".join(differences)
