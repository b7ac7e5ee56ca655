"""How ops become JAX operations: one module for each family, found automatically."""
