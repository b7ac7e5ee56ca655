from ._signatures import *
from headrace.strings import *  # type: ignore[assignment]
