from ._products import *
from ._diagonals import *
from ._decompositions import *
from ._solvers import *
from headrace.math._clipping import global_norm as global_norm
from headrace.math._reductions import l2_normalize as l2_normalize
from ._operators.base import LinearOperator as LinearOperator
from ._operators.elementary import *
from ._operators.combinations import *
from ._operators.convolutions import *
from . import experimental as experimental
