from ._weights import *
from ._functions import *
