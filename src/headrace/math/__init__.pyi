from ._arithmetic import *
from ._elementary import *
from ._reductions import *
