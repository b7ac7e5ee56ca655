from . import rnn_cell as rnn_cell
from ._windows import *
from ._layers import *
from ._losses import *
from ._aliases import *
from ._recurrent import *
from headrace.compat.v1 import depth_to_space as depth_to_space
from headrace.compat.v1 import space_to_batch as space_to_batch
from headrace.compat.v1 import space_to_depth as space_to_depth
from headrace.nn import experimental as experimental
from headrace.random import log_uniform_candidate_sampler as log_uniform_candidate_sampler
from headrace.random import uniform_candidate_sampler as uniform_candidate_sampler
from headrace.nn import *  # type: ignore[assignment]
