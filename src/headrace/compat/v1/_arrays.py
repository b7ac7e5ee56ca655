"""TensorFlow 1's top-level names for arrays."""

__all__: list[str] = []
