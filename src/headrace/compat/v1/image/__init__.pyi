from ._older import *
from headrace.image import *  # type: ignore[assignment]
