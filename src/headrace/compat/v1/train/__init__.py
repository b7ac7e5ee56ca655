"""TensorFlow 1's optimizers, schedules and training loops."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
