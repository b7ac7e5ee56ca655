"""TensorFlow 1's top-level names for debugging."""

__all__: list[str] = []
