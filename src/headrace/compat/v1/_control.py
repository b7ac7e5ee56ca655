"""TensorFlow 1's top-level names for control."""

__all__: list[str] = []
