from ._products import *
