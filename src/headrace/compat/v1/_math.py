"""TensorFlow 1's top-level names for math."""

__all__: list[str] = []
