from . import experimental as experimental
from ._writing import *
from ._plugins import *
from ._graphs import *
from ._tracing import *
