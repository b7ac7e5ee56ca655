from . import experimental as experimental
from ._system import XLAOptions as XLAOptions
