from . import app as app
from . import contrib as contrib
from . import data as data
from . import dtypes as dtypes
from . import flags as flags
from . import gfile as gfile
from . import graph_util as graph_util
from . import image as image
from . import initializers as initializers
from . import io as io
from . import layers as layers
from . import linalg as linalg
from . import logging as logging
from . import lookup as lookup
from . import losses as losses
from . import manip as manip
from . import math as math
from . import metrics as metrics
from . import nn as nn
from . import python_io as python_io
from . import ragged as ragged
from . import random as random
from . import saved_model as saved_model
from . import sets as sets
from . import sparse as sparse
from . import spectral as spectral
from . import strings as strings
from . import summary as summary
from . import tpu as tpu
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
