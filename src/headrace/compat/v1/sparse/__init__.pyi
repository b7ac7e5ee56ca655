from ._variants import *
from headrace.sparse import *  # type: ignore[assignment]
