"""The older names of the functions that derive seeds."""

from headrace.random._stateless import fold_in as stateless_fold_in, split as stateless_split

__all__ = ["stateless_fold_in", "stateless_split"]
