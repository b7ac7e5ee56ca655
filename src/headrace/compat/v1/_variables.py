"""TensorFlow 1's top-level names for variables."""

__all__: list[str] = []
