from ._transforms import *
from ._windows import *
from ._frames import *
from ._mel import *
