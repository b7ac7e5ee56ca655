from ._aliases import *
from .._random import get_seed as get_seed
from .._random import multinomial as multinomial
from .._random import set_random_seed as set_random_seed
from .._random import stateless_multinomial as stateless_multinomial
from headrace.random import experimental as experimental
from headrace.random import *  # type: ignore[assignment]
