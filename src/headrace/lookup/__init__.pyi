from . import experimental as experimental
from ._initializers import *
from ._static import *
