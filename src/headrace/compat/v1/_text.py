"""TensorFlow 1's top-level names for text."""

__all__: list[str] = []
