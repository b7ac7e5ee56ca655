"""The default step, and what a new kind of summary is built from."""

from headrace.summary._writing import get_step, set_step, summary_scope, write_raw_pb

__all__ = ["get_step", "set_step", "summary_scope", "write_raw_pb"]
