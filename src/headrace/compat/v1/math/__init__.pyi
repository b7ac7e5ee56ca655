from ._signatures import *
from headrace.math import *  # type: ignore[assignment]
