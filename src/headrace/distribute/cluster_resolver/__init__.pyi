from ._resolvers import *
from ._tpu import *
