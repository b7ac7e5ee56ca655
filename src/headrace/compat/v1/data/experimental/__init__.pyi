from ._sources import *
from headrace.data.experimental import *  # type: ignore[assignment]
