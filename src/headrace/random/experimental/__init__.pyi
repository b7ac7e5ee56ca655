from .._generator import *
from .._stateless import Algorithm as Algorithm
from .._stateless import stateless_shuffle as stateless_shuffle
from ._aliases import *
