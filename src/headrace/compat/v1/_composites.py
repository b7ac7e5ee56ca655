"""TensorFlow 1's top-level names for composites."""

__all__: list[str] = []
