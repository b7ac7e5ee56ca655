from ._devices import *
from ._execution import *
from . import experimental as experimental, threading as threading
