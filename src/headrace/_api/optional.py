"""The types of values that may be absent."""

from headrace.data._optional import OptionalSpec
from headrace.data._structure import NoneTensorSpec

__all__ = ["NoneTensorSpec", "OptionalSpec"]
