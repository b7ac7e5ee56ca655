from ._classes import *
from headrace.compat.v1 import tables_initializer as tables_initializer
