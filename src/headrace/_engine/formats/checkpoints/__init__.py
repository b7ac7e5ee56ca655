"""Checkpoint files, and the saving and restoring of object graphs."""
