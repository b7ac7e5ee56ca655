from headrace.io import gfile as gfile
from ._signatures import *
from headrace.io import *  # type: ignore[assignment]
from headrace.compat.v1.python_io import *
