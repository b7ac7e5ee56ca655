"""The table of steps, and the means to add to it."""

from collections.abc import Callable
from typing import NamedTuple


class Step(NamedTuple):
    write: Callable
    weight: float
    traits: frozenset


STEPS = []
AXES = range(1, 5)  # The ranks that have an axis.


def step(weight, *traits):
    def register(write):
        STEPS.append(Step(write, weight, frozenset(traits)))
        return write

    return register


def axis_of(g, x):
    slack = g.chance(g.wild / 2) or not x.rank
    return g.randrange(-x.rank - slack, x.rank + slack)


def indices(g, shape, limit):
    """An expression for indices below a limit."""
    g.need(limit or g.chance(g.wild))
    source = g.like(shape, g.choice(["int32", "int64"]))
    return f"{source} % {max(1, limit) + g.chance(g.wild)}"


class Blanks(dict):
    """Fills in the blanks of a form, for an operand `x`. A blank that recurs has one value."""

    def __init__(self, g, x):
        super().__init__(x=x)
        self.g, self.x = g, x

    def __missing__(self, key):
        g, x = self.g, self.x

        def axes():
            chosen = g.sample(range(x.rank), g.randint(0, x.rank))
            return [axis - x.rank * g.chance(0.4) for axis in chosen]

        self[key] = {
            "y": lambda: g.partner(x),
            "z": lambda: g.partner(x),
            "same": lambda: g.like(x.shape, x.dtype),
            "bias": lambda: g.like(x.shape[-1:], x.dtype),
            "mask": lambda: g.partner(x, "bool"),
            "rows": lambda: g.like(x.shape[:1], "bool"),
            "labels": lambda: indices(g, x.shape[:-1], x.shape[-1] if x.rank else 1),
            "picks": lambda: indices(g, [3], x.shape[0] if x.rank else 1),
            "lengths": lambda: indices(g, x.shape[:1], min([4, *x.shape[1:2]]) + 1),
            "number": lambda: g.choice([0, 1, 2, 3] + [-1, 0.5, -1.5, 1.0] * (x.kind in "fc")),
            "axis": lambda: axis_of(g, x),
            "axes": lambda: None if g.chance(0.2) else axes(),
            "some_axes": axes,
            "order": lambda: g.sample(range(x.rank), x.rank),
            "pads": lambda: [[g.randint(0, 2), g.randint(0, 1)] for _ in x.shape],
            "multiples": lambda: [g.choice([1, 1, 2, 3]) for _ in x.shape],
            "flag": lambda: g.chance(0.5),
            "other_flag": lambda: g.chance(0.5),
            "k": lambda: g.randint(1, 3),
            "shift": lambda: g.randint(-3, 3),
            "float": lambda: "tf." + g.dtype("f"),
            "integer": lambda: "tf." + g.dtype("i"),
            "index": lambda: g.choice(["tf.int32", "tf.int64"]),
            "seed": lambda: [g.randrange(99), g.randrange(99)],
            "unique": lambda: g.name(""),
        }[key]()
        return self[key]


def forms(weight, kinds, texts, *traits, ranks=range(5)):
    """Register forms, separated by semicolons or lines, for an `x` of these kinds and ranks."""
    texts = [text.strip() for text in texts.strip().replace("\n", ";").split(";")]
    step(weight, *traits)(lambda g: g.choice(texts).format_map(Blanks(g, g.pick(kinds, ranks))))


def each(form, names):
    return ";".join(form.replace("@", name) for name in names.split())
