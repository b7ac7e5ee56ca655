"""headrace: an independent TensorFlow. Use it as `import headrace as tf`."""

from headrace import _keras_hook, _lazy

__version__ = "2.22.0"  # The TensorFlow release whose API this follows; programs test it.
__git_version__ = f"v{__version__}-headrace"
__getattr__, __dir__ = _lazy.exports(__name__)
_keras_hook.install()
