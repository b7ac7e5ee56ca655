from . import experimental as experimental
from ._tools import *
