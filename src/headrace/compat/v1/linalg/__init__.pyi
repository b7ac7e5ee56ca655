from ._signatures import *
from headrace.linalg import *
