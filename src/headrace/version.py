"""The TensorFlow release whose API headrace follows."""

from headrace import __git_version__, __version__

VERSION = __version__
GIT_VERSION = __git_version__
