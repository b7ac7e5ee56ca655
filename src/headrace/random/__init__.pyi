from . import experimental as experimental
from ._stateful import *
from ._stateless import *
from ._generator import *
from ._candidates import *
