"""The steps that random programs are made of.

A step takes a `generator.Writer`, and returns an expression or adds lines itself. It may have
traits: `rough` (its gradient is not the derivative in float64), `sized` (a shape depends on data,
so XLA cannot compile it), `stateful` (it updates a variable or a random stream) and `nested`.
"""

from tests.properties.steps import arrays, control, layers
from tests.properties.steps.layers import LARGE
from tests.properties.steps.parts import STEPS

__all__ = ["LARGE", "STEPS", "arrays", "control", "layers"]
