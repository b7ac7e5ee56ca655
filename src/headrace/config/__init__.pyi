from ._devices import *
from ._execution import *
from ._clusters import *
from . import experimental as experimental, optimizer as optimizer, threading as threading
