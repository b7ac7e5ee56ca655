# Renamed imports are exports too.
from headrace.linalg._decompositions import eig as eig, eigvals as eigvals, norm as norm
from headrace.linalg._diagonals import eye as eye
from headrace.linalg._solvers import sqrtm as matrix_square_root
from headrace.math._counts import (
    histogram_fixed_width as histogram_fixed_width,
    histogram_fixed_width_bins as histogram_fixed_width_bins,
)
from headrace.signal._transforms import (
    fftnd as fftnd,
    ifftnd as ifftnd,
    irfftnd as irfftnd,
    rfftnd as rfftnd,
)
