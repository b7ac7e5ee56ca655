from . import v1 as v1
from ._helpers import *
