"""Writes seeded random programs, for headrace or for real TensorFlow.

Each step is run as it is written, which tells its shape and dtype. A step that raises, or whose
values are not finite, is left out and kept as a small program of its own.
"""

import contextlib
import itertools
import math
import random
import re
from typing import NamedTuple

import numpy as np

from tests.properties import steps
from tests.properties.programs import FLOATS, Argument, Program, data

INTEGERS = ("int32", "int32", "int64", "int64", "int8", "int16", "uint8")
MOST_ELEMENTS = 150_000


class Value(NamedTuple):
    name: str
    shape: tuple
    dtype: str

    def __str__(self):
        return self.name

    @property
    def rank(self):
        return len(self.shape)

    @property
    def kind(self):
        return "f" if self.dtype in FLOATS else self.dtype[0].replace("u", "i")


class Unsuitable(Exception):
    """A step cannot be written with the values at hand."""


class Writer(random.Random):
    """The state of a program that is being written. The functions in `steps` add to it.

    `without` names traits of steps to leave out. A `smooth` program is all float64, and its
    gradient is its derivative. `wild` is the share of steps that ignore what an op accepts.
    """

    def __init__(self, tf, seed, without=(), smooth=False, wild=0.0):
        super().__init__(seed)
        self.tf, self.program_seed, self.wild = tf, seed, wild
        self.without = {*without, *["rough"] * smooth}
        main = "float64" if smooth else self.choice(["float32"] * 3 + ["float64"])
        others = self.choice([[], [], ["float32", "float64"], ["float16"], ["bfloat16"]])
        self.floats = [main] * 4 + others * (not smooth)
        self.hidden = self.choice([0, 0, 0.4, 1])  # The share of sizes that tracing does not see.
        self.sizes = [1, 2, 2, 3, 3, 4, 5, 7, 8, 17] + [0] * self.choice([0, 0, 0, 2])
        self.resized = {6: self.choice([1, 9, 11])} if self.hidden and not wild else {}
        self.sizes += [6] * 3 * len(self.resized)
        self.is_large, self.is_odd = seed % 4 == 3 and not smooth, False
        self.arguments, self.lines, self.values, self.refused = [], [], [], []
        self.depth, self._count = 0, itertools.count()
        self._scopes = [{"tf": tf, "np": np, "data": data} for _ in range(1 + len(self.resized))]

    def chance(self, share):
        return self.random() < share

    def name(self, prefix):
        return f"{prefix}{next(self._count)}"

    def need(self, condition):
        if not condition:
            raise Unsuitable

    def dtype(self, kinds):
        by_kind = {"f": self.floats, "i": INTEGERS, "b": ["bool"], "c": ["complex64", "complex128"]}
        return self.choice(by_kind[self.choice(kinds)])

    def shape(self, rank):
        shape = [self.choice(self.sizes) for _ in range(rank)]
        if self.is_large and rank and self.chance(0.4):
            shape[self.randrange(rank)] = max(
                33, self.randint(9000, 70000) // (math.prod(shape) or 999)
            )
        return shape

    def argument(self, prefix, shape, dtype):
        static = tuple(None if n in self.resized or self.chance(self.hidden) else n for n in shape)
        seed = self.randint(1, 999) * (-1 if self.is_odd else 1)
        argument = Argument(self.name(prefix), tuple(shape), dtype, seed, static)
        make = self.tf.Variable if argument.is_variable else self.tf.constant
        for scope, resized in zip(self._scopes, [{}, self.resized], strict=False):
            scope[argument.name] = make(argument.array(resized))
        self.arguments.append(argument)
        return Value(*argument[:3])

    def fresh(self, shape, dtype):
        """A new input, variable or constant."""
        self.need(math.prod(shape) <= MOST_ELEMENTS)
        prefix = "x" if self.resized.keys() & set(shape) else self.choice("xxwc")
        if prefix == "x" or (prefix == "w" and dtype in FLOATS):
            value = self.argument(prefix, shape, dtype)
            return value if prefix == "x" else self.let(f"tf.convert_to_tensor({value})", False)
        return self.let(f"tf.constant(data({list(shape)}, {dtype!r}, {self.randrange(99)}))", False)

    def pick(self, kinds="f", ranks=range(5), where=lambda x: True):
        """A value of one of these kinds (float, integer, bool, complex), often a recent one."""
        if self.chance(self.wild):
            kinds, ranks = self.choice([("fibc", ranks), ("fibc", ranks), (kinds, range(5))])
        found = [x for x in self.values if x.kind in kinds and x.rank in ranks and where(x)]
        if found and self.chance(0.93):
            return self.choice(found[-2:] if self.chance(0.6) else found)
        kinds = kinds.replace("c", "") if self.chance(0.7) or "rough" in self.without else kinds
        value = self.fresh(self.shape(self.choice(ranks)), self.dtype(kinds or "c"))
        self.need(where(value))
        return value

    def like(self, shape, dtype):
        """A value of this shape and dtype."""
        if self.chance(self.wild / 2):
            return self.pick("fib")
        found = [x for x in self.values if (x.shape, x.dtype) == (tuple(shape), dtype)]
        return self.choice(found) if found and self.chance(0.6) else self.fresh(shape, dtype)

    def partner(self, x, dtype=None):
        """A value that broadcasts with `x`."""
        dtype = dtype or x.dtype

        def fits(y):
            pairs = zip(x.shape[::-1], y.shape[::-1], strict=False)
            return y.dtype == dtype and all(1 in pair or pair[0] == pair[1] for pair in pairs)

        if (found := list(filter(fits, self.values))) and self.chance(0.6):
            return self.choice(found)
        shape = [1 if self.chance(0.3) else size for size in x.shape]
        return self.like(shape[self.choice([0, 0, 1, 2]) :], dtype)

    def run(self, *lines):
        """Add lines to the program, once they have run."""
        try:
            for scope in self._scopes:
                exec("\n".join(lines), scope)
        except Exception:
            self._set_aside(lines)
        self.lines += lines

    def _set_aside(self, lines):
        if self.depth == 0 and re.match(r"v\d+ = ", lines[-1]):
            name = lines[-1].split()[0]
            self.refused.append(self.program([name], [*self.lines, *lines]).pruned([name]))
        raise Unsuitable from None

    def bind(self, expression, prefix="p"):
        """Name a value without a line for it, as a parameter of the block being written."""
        name, lines = self.name(prefix), list(self.lines)
        self.run(f"{name} = {expression}")
        self.lines = lines
        self.values.append(self._value(name))
        return self.values[-1]

    def _value(self, name):
        tensor = self._scopes[0][name]
        return Value(name, tuple(tensor.shape), tensor.dtype.name)

    def let(self, expression, offered=True):
        """Add a line that names a tensor. Later steps may pick it, if it is `offered`."""
        name = self.name("v")
        self.run(f"{name} = {expression}")
        value = self._value(name)
        self.need(value.rank <= 5 and math.prod(value.shape) <= MOST_ELEMENTS)
        if value.kind in "fc":
            arrays = [np.asarray(scope[name].numpy()).astype(complex) for scope in self._scopes]
            largest = np.max([np.abs(array).max(initial=0) for array in arrays])
            if not np.isfinite(largest):
                self._set_aside([self.lines.pop()])
            if largest > 12 and offered:
                return self.let(f"{name} * {3 / largest:.2g}")
        self.values += [value] * offered
        return value

    @contextlib.contextmanager
    def block(self, *without):
        """Gather the lines of a nested function in a list. Its values are not seen outside."""
        outer, body = (self.lines, self.values, self.without), []
        self.without = self.without | set(without)
        self.lines, self.values, self.depth = [], list(self.values), self.depth + 1
        try:
            yield body
            body += ["    " + line for line in self.lines]
        finally:
            (self.lines, self.values, self.without), self.depth = outer, self.depth - 1

    def write(self, count):
        """Add this many steps."""
        allowed = [step for step in steps.STEPS if not step.traits & self.without]
        while count:
            (step,) = self.choices(allowed, [step.weight for step in allowed])
            before = len(self.lines), len(self.values)
            try:
                self.add(step.write)
                count -= 1
            except Unsuitable:
                del self.lines[before[0] :], self.values[before[1] :]

    def add(self, write):
        if expression := write(self):
            self.let(expression)

    def program(self, outputs, lines):
        """The program for these outputs, without the arguments that its lines do not use."""
        used = set(re.findall(r"\w+", " ".join(lines)))
        arguments = [each for each in self.arguments if each.name in used]
        return Program(self.program_seed, arguments, list(lines), outputs, self.resized)

    def finish(self, length):
        """A program of this many steps. It returns what nothing else uses, and a little more."""
        if self.is_large:
            with contextlib.suppress(Unsuitable):
                self.add(steps.LARGE[self.program_seed // 4 % len(steps.LARGE)])
        self.write(length)
        words = re.findall(r"\w+", " ".join(self.lines))
        names = [x.name for x in self.values if words.count(x.name) == 1 or self.chance(0.1)]
        return self.program(names or [self.values[-1].name], self.lines)


def generate(tf, seed, length, **options):
    return Writer(tf, seed, **options).finish(length)
