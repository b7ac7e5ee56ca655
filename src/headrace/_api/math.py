"""The parts of `tf.math` that the top level repeats."""

__all__: list[str] = []
