"""Each back end turns a function into a callable."""
