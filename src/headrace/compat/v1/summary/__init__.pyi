from ._nodes import *
from ._writer import *
