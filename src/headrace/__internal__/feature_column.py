"""The base classes that Keras 2's feature layers name."""

from headrace._alias.absent import DenseColumn, FeatureColumn, SequenceDenseColumn, StateManager

__all__ = ["DenseColumn", "FeatureColumn", "SequenceDenseColumn", "StateManager"]
