"""Branches and loops: how they are traced, and their gradients."""

# The attribute of a node whose output only fills the place of what another branch saves.
STAND_IN = "_stand_in"
