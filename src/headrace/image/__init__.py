"""Reading, resizing, cropping, colouring and comparing images."""

from headrace import _lazy

__getattr__, __dir__ = _lazy.exports(__name__)
