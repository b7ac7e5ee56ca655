from ._optimizers import *
from ._optimizer import *
from ._global_step import *
from ._schedules import *
from ._moving_averages import *
from ._saver import *
from ._meta_graphs import *
from headrace.train import *
