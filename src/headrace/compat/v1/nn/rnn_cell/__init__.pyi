from ._cells import *
from ._base import *
