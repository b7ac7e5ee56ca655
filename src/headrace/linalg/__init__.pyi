from ._products import *
from ._diagonals import *
from ._decompositions import *
from ._solvers import *
from headrace.math._clipping import global_norm as global_norm
from headrace.math._reductions import l2_normalize as l2_normalize
