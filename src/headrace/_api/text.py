"""The parts of `tf.strings` that the top level repeats."""

__all__: list[str] = []
