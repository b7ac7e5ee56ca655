from ._assertions import *
from ._switches import *
