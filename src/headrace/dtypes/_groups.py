"""Sets of element types."""

from headrace._engine.core import dtypes

QUANTIZED_DTYPES = dtypes.QUANTIZED
