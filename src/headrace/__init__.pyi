from . import __internal__ as __internal__
from . import __operators__ as __operators__
from . import audio as audio
from . import autodiff as autodiff
from . import autograph as autograph
from . import bitwise as bitwise
from . import compat as compat
from . import config as config
from . import data as data
from . import debugging as debugging
from . import distribute as distribute
from . import dtypes as dtypes
from . import errors as errors
from . import experimental as experimental
from . import graph_util as graph_util
from . import image as image
from . import io as io
from . import linalg as linalg
from . import lookup as lookup
from . import math as math
from . import nest as nest
from . import nn as nn
from . import offload as offload
from . import profiler as profiler
from . import quantization as quantization
from . import queue as queue
from . import ragged as ragged
from . import random as random
from . import raw_ops as raw_ops
from . import saved_model as saved_model
from . import sets as sets
from . import signal as signal
from . import sparse as sparse
from . import strings as strings
from . import summary as summary
from . import sysconfig as sysconfig
from . import test as test
from . import tpu as tpu
from . import train as train
from . import types as types
from . import version as version
from . import xla as xla
from ._engine.core.scopes import device as device
from ._engine.core.devices import DeviceSpec as DeviceSpec
from ._api.core import *
from ._api.arrays import *
from ._api.math import *
from ._api.tracing import *
from ._api.control import *
from ._api.module import *
from ._api.linalg import *
from ._api.initializers import *
from ._api.debugging import *
from ._api.files import *
from ._api.text import *
from ._api.composites import *
from ._api.logs import *
from ._api.graph_helpers import *
from ._api.optional import *
from ._api.convolution import *
from ._alias import alias_tensorflow as alias_tensorflow

# For editors alone. The loader reads only `from` lines, so listing the names never loads Keras.
import keras as keras

initializers = keras.initializers
losses = keras.losses
metrics = keras.metrics
optimizers = keras.optimizers

__version__: str
__git_version__: str
