from . import random as random
from ._types import *
from ._creation import *
from ._elementwise import *
from ._shapes import *
from ._picks import *
from ._reductions import *
from ._products import *
from ._behavior import *
