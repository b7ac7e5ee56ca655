"""The TensorFlow release whose API headrace follows."""

from headrace import __version__

VERSION = __version__
GIT_VERSION = f"v{VERSION}-headrace"
