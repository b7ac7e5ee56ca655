from ._core import *
from ._convolution import *
from ._pooling import *
from ._normalization import *
from ._base import *
