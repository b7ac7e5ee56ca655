from ._means import *
from ._counts import *
from ._rankings import *
