"""The functions that make ops which initialize variables and tables."""

from __future__ import annotations

from headrace.compat import v1

__all__ = ["global_variables", "local_variables", "tables_initializer", "variables"]

global_variables = v1.global_variables_initializer
local_variables = v1.local_variables_initializer
variables = v1.variables_initializer
tables_initializer = v1.tables_initializer
