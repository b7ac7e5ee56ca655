from ._signatures import *
from headrace.linalg import *  # type: ignore[assignment]
