"""The rows of the op table. This file also runs under real TensorFlow, so it imports neither."""

import importlib
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

bfloat16 = ml_dtypes.bfloat16
# Where the keyword of `tf.raw_ops` differs from the name in the op's definition.
TO_AXIS = {"reduction_indices": "axis", "squeeze_dims": "axis"}
KEYWORDS = {"Select": {"t": "x", "e": "y"}, "Where": {"input": "condition"}}
KEYWORDS |= {"ExpandDims": {"dim": "axis"}} | {
    op: {"split_dim": "axis"} for op in ("Split", "SplitV")
}


def _generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def normal(*shape, dtype=np.float32, seed=0):
    """Values that depend only on the arguments. Pass `seed` to get others of the same shape."""
    rng = _generator(shape, seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def uniform(low, high, *shape, dtype=np.float32, seed=0):
    return np.asarray(_generator(shape, seed, low).uniform(low, high, shape)).astype(dtype)


def integers(low, high, *shape, dtype=np.int32, seed=0):
    return np.asarray(_generator(shape, seed, high).integers(low, high, shape)).astype(dtype)


def flags(*shape, seed=0):
    return integers(0, 2, *shape, seed=seed).astype(bool)


def i32(value):
    return np.array(value, np.int32)


def i64(value):
    return np.array(value, np.int64)


def f32(value):
    return np.array(value, np.float32)


class OpCase:
    """One call of a raw op. An input is an array, or a list of arrays for a list input.

    `grad` is the order up to which gradients are compared with finite differences: give 0 at
    a kink or a NaN. If TensorFlow raises, headrace must raise the same class.
    """

    def __init__(self, op, *inputs, id="", attrs=None, grad=2, tol=None):
        self.op, self.inputs, self.attrs = op, inputs, attrs or {}
        self.id = f"{op}-{id}" if id else op
        self.grad, self.tol, self.covers = grad, tol, [op]

    def apply(self, tf, names, inputs=None):
        given = dict(zip(names, self.inputs if inputs is None else inputs, strict=True))
        renamed = KEYWORDS.get(self.op, {})
        keywords = {renamed.get(k, TO_AXIS.get(k, k)): v for k, v in (given | self.attrs).items()}
        return getattr(tf.raw_ops, self.op)(**keywords)

    def __str__(self):
        return self.id


class Program:
    """A function of the `tf` module that returns a nest of tensors or plain values.

    It runs eagerly and, unless `traced` is False, inside `tf.function`. `covers` names the ops
    that it tests which can have no OpCase, such as those that take a resource.
    """

    def __init__(self, id, function, *, traced=True, covers="", tol=None):
        self.id, self.function, self.traced = id, function, traced
        self.covers, self.tol = covers.split(), tol

    def __str__(self):
        return self.id


def families():
    """The module of each family, by name. It has `CASES`, and maybe `TESTED_ELSEWHERE`."""
    names = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("[a-z]*.py"))
    return {name: importlib.import_module(f"{__package__}.cases.{name}") for name in names}
