from . import contrib as contrib
from . import initializers as initializers
from . import layers as layers
from . import logging as logging
from . import nn as nn
from . import summary as summary
from . import train as train
from ._graphs import *
from ._arrays import *
from ._math import *
from ._control import *
from ._variables import *
from ._variable_scopes import *
from headrace._api.behaviour import *
from ._random import *
from ._debugging import *
from ._files import *
from ._text import *
from ._composites import *
from ._remnants import *
from ._readers import *
from headrace import *  # type: ignore[assignment, no-redef]  # The names above win.
