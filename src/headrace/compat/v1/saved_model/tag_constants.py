"""The usual tags of a graph."""

from headrace.saved_model._constants import GPU, SERVING, TPU, TRAINING

__all__ = ["GPU", "SERVING", "TPU", "TRAINING"]
