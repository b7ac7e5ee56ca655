"""The class of what `tf.function` returns."""

from headrace._engine.transforms.polymorphic_function import PolymorphicFunction as Function

__all__ = ["Function"]
