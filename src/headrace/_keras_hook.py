"""Lets `import keras` follow `import headrace` where there is no TensorFlow for Keras to import."""

from __future__ import annotations

import sys


class _KerasWatcher:
    """Finds no module itself. It makes `tensorflow` an alias just before Keras needs it."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name == "keras" and "tensorflow" not in sys.modules:
            import importlib.util

            if importlib.util.find_spec("tensorflow") is None:
                from headrace._alias import alias_tensorflow

                alias_tensorflow()


def install() -> None:
    """Start watching imports."""
    sys.meta_path.insert(0, _KerasWatcher)
