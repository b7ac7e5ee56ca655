from . import special as special
from ._arithmetic import *
from ._elementary import *
from ._reductions import *
from ._ranking import *
from ._segments import *
from ._statistics import *
from ._counts import bincount as bincount, confusion_matrix as confusion_matrix
from headrace.nn._activations import log_softmax as log_softmax, softmax as softmax
from headrace.nn._losses import in_top_k as in_top_k
