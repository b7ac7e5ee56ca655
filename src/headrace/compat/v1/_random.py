"""TensorFlow 1's top-level names for random."""

__all__: list[str] = []
