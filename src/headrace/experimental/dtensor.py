"""What libraries need to import DTensor. headrace has no meshes, so the classes cannot be used."""

from headrace._alias.absent import DTensorDataset, DVariable

__all__ = ["DTensorDataset", "DVariable", "MATCH", "UNSHARDED"]

MATCH = "match"
UNSHARDED = "unsharded"
