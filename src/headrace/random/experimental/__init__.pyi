from .._generator import *
from .._stateless import Algorithm as Algorithm
from .._stateless import fold_in as stateless_fold_in
from .._stateless import split as stateless_split
from .._stateless import stateless_shuffle as stateless_shuffle
