from . import experimental as experimental
from ._dataset import *
from ._iterator import *
from headrace.data import *  # type: ignore[assignment, no-redef]
