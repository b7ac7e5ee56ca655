from headrace.ragged import *

from ._feeds import *
