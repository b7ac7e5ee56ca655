from ._basic import *
from ._tokens import *
from ._unicode import *
