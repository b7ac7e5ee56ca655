"""A generated program, and what can be observed of it. Nothing here imports headrace."""

import dataclasses
import functools
import linecache
import re
import zlib
from typing import NamedTuple

import ml_dtypes
import numpy as np

FLOATS = ("float16", "bfloat16", "float32", "float64")


def data(shape, dtype, seed):
    """Seeded values of a modest size. A negative seed gives ties, zeros and worse."""
    rng, dtype = np.random.default_rng(abs(seed)), np.dtype(getattr(ml_dtypes, dtype, dtype))
    if dtype.kind in "biu":
        low, high = {"b": (0, 2), "i": (-9, 10), "u": (0, 20)}[dtype.kind]
        return np.asarray(rng.integers(low, high, shape), dtype)
    values = rng.standard_normal(shape)
    if seed < 0:
        odd = [0, -0.0, 1, -1, 0.5, 1.5, 2.5, 6, 100, -100] + [np.nan, np.inf, -np.inf] * (seed % 2)
        values = rng.choice(odd, shape)
    return np.asarray(
        values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values, dtype
    )


class Argument(NamedTuple):
    """An input (x), a variable that is only read (w), or one that is updated (s), by its name."""

    name: str
    shape: tuple
    dtype: str
    seed: int
    static_shape: tuple | None

    @property
    def is_variable(self):
        return not self.name.startswith("x")

    def array(self, resized=None):
        shape = [(resized or {}).get(size, size) for size in self.shape]
        return data(shape, self.dtype, self.seed)


@dataclasses.dataclass
class Program:
    """The source of `program(tf, ...)`, which returns tensors by name, and its arguments."""

    seed: int
    arguments: list
    lines: list
    outputs: list
    resized: dict  # The program also runs if these sizes of its inputs are replaced.

    @property
    def source(self):
        names = ", ".join(argument.name for argument in self.arguments)
        result = ", ".join(f"{name}={name}" for name in self.outputs)
        return "\n    ".join([f"def program(tf, {names}):", *self.lines, f"return dict({result})"])

    def __str__(self):
        lines = [f"# Seed {self.seed}. Sizes may change by {self.resized}."]
        for each in self.arguments:
            kind = "tf.Variable" if each.is_variable else "tf.constant"
            note = "" if each.is_variable else f"  # Traced as {each.static_shape}."
            lines.append(f"{each.name} = {kind}(data{each[1:4]}){note}")
        return "\n".join([*lines, self.source])

    def pruned(self, outputs):
        """The part of the program that these outputs depend on."""
        needed, kept = set(outputs), []
        for statement in reversed(re.split(r"\n(?! )", "\n".join(self.lines))):
            words = re.findall(r"\b[fsvwx]\d+\b", statement)
            if words[0] in needed or any(word[0] == "s" and word in needed for word in words):
                needed.update(words)
                kept[:0] = statement.splitlines()
        arguments = [each for each in self.arguments if each.name in needed]
        return dataclasses.replace(self, arguments=arguments, lines=kept, outputs=outputs)

    def function(self, visit=None):
        """The Python function. Each value that it names passes through `visit`, if given."""
        source, scope = self.source, {"data": data, "np": np, "visit": visit}
        if visit:
            source = re.sub(r"(?m)^( *v\d+ = )(.*)$", r"\1visit(\2)", source)
        name = f"<program {self.seed}, {zlib.crc32(source.encode()):x}>"
        linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
        exec(compile(source, name, "exec"), scope)
        return scope["program"]


class Instance:
    """A program with variables of its own. A call gives its outputs, and gradients as "d name"."""

    def __init__(self, tf, program, gradients=True, visit=None):
        self.tf, self.program, self.gradients = tf, program, gradients
        self.inputs = [each for each in program.arguments if not each.is_variable]
        self.initial = {each.name: each.array() for each in program.arguments if each.is_variable}
        self.variables = {name: tf.Variable(x, name=name) for name, x in self.initial.items()}
        self._function, self._visit = program.function(visit), visit or (lambda x: x)

    def forward(self, *inputs):
        given = {each.name: self._visit(x) for each, x in zip(self.inputs, inputs, strict=True)}
        return self._function(self.tf, **given, **self.variables)

    def arrays(self, resized=False):
        return [each.array(resized and self.program.resized) for each in self.inputs]

    def specs(self):
        return [self.tf.TensorSpec(x.static_shape, x.dtype, x.name) for x in self.inputs]

    def __call__(self, *inputs):
        if not self.gradients:
            return self.forward(*inputs)
        tf = self.tf
        given = {each.name: x for each, x in zip(self.inputs, inputs, strict=True)}
        sources = {k: x for k, x in (given | self.variables).items() if x.dtype.is_floating}
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = self.forward(*inputs)
            loss = weighted_sum(tf, results)
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return results | {f"d {name}": tf.convert_to_tensor(x) for name, x in gradients.items()}

    @functools.cached_property
    def traced(self):
        self.tf.random.set_seed(1)
        call = self.tf.function(lambda *inputs: self(*inputs), autograph=False)
        return call.get_concrete_function(*self.specs())

    def observe(self, run=None, arrays=None, variables=None):
        """What `run` gives from the first state, and the variables that it leaves, as arrays."""
        variables = self.variables if variables is None else variables
        self.tf.random.set_seed(1)
        for name, variable in variables.items():
            variable.assign(self.initial[name])
        inputs = map(self.tf.constant, self.arrays() if arrays is None else arrays)
        results = (run or self)(*inputs) | {k: x for k, x in variables.items() if k[0] == "s"}
        return {
            name: np.array(x.numpy() if hasattr(x, "numpy") else x) for name, x in results.items()
        }


def weighted_sum(tf, results):
    """A float64 scalar that depends on each float element in its own way."""
    total = tf.zeros([], tf.float64)
    for x in map(tf.convert_to_tensor, results.values()):
        if x.dtype.is_floating:
            weights = tf.cos(tf.cast(tf.range(tf.size(x)), tf.float64))
            total += tf.reduce_sum(tf.cast(tf.reshape(x, [-1]), tf.float64) * weights)
    return total
