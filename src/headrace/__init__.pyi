from . import compat as compat
from . import errors as errors
from . import nest as nest
from . import raw_ops as raw_ops
from ._api.core import *
from ._api.arrays import *
from ._api.math import *
from ._api.tracing import *
from ._api.control import *
from ._api.module import *
from ._api.linalg import *
from ._api.initializers import *
from ._api.debugging import *
from ._api.files import *
from ._api.text import *
from ._api.composites import *
from ._api.logs import *
from ._alias import alias_tensorflow as alias_tensorflow

__version__: str
