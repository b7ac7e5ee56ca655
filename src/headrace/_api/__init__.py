"""The functions of the top-level namespace, one module for each area."""
