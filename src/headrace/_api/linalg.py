"""The parts of `tf.linalg` that the top level repeats, and histograms."""

from __future__ import annotations

from headrace.linalg._decompositions import eig, eigvals, norm
from headrace.linalg._diagonals import eye
from headrace.linalg._solvers import sqrtm
from headrace.math._counts import histogram_fixed_width, histogram_fixed_width_bins

__all__ = [
    "eig", "eigvals", "eye", "histogram_fixed_width", "histogram_fixed_width_bins",
    "matrix_square_root", "norm",
]  # fmt: skip

matrix_square_root = sqrtm
