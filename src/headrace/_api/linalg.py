"""The parts of `tf.linalg` that the top level repeats."""

__all__: list[str] = []
