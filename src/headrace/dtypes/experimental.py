"""Element types of eight bits or fewer."""

from headrace._engine.core.dtypes import float8_e4m3fn, float8_e5m2, int4, uint4

__all__ = ["float8_e4m3fn", "float8_e5m2", "int4", "uint4"]
