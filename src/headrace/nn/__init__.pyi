from ._activations import *
from ._losses import *
from ._convolution import *
from ._pooling import *
from ._normalization import *
from ._dropout import *
