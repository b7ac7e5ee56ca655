from ._classes import *
from ._variables import *
