"""TensorFlow 1's top-level names for files."""

__all__: list[str] = []
