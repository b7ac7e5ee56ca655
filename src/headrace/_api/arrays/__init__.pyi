from .making import *
from .shaping import *
from .picking import *
from .searching import *
from .blocks import *
