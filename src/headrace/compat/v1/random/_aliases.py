"""TensorFlow 1's `poisson`, which takes the rates first."""

from headrace.compat.v1._random import random_poisson as poisson

__all__ = ["poisson"]
