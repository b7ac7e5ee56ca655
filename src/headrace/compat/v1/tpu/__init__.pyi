from ._computations import *
from ._optimizer import *
from headrace.tpu import *
