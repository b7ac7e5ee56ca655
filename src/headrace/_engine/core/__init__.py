"""Dtypes, shapes, tensors, variables, graphs, the op registry and `apply`."""
