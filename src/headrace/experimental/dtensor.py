"""The constants of DTensor. Libraries import this module, but headrace has no meshes."""

__all__ = ["MATCH", "UNSHARDED"]

MATCH = "match"
UNSHARDED = "unsharded"
