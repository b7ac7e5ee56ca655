from . import experimental as experimental
from ._checkpoint import *
from ._manager import *
from ._reading import *
from ._views import *
from ._messages import *
from ._coordinator import *
from ._cluster_spec import ClusterSpec as ClusterSpec
from headrace.compat.v1.train._moving_averages import (
    ExponentialMovingAverage as ExponentialMovingAverage,
)
