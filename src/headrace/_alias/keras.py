"""Loads the published Keras, with headrace as its TensorFlow back end."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from types import ModuleType

from headrace._alias import alias_tensorflow
from headrace._engine.core.extras import install_advice


def load_keras() -> ModuleType:
    """The namespace that Keras provides as `tf.keras`."""
    is_legacy = os.environ.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true")
    if not is_legacy and importlib.util.find_spec("keras") is None:
        raise ModuleNotFoundError(
            f"tf.keras needs Keras 3. {install_advice('keras')}", name="keras"
        )
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow is None:
        alias_tensorflow()
    elif tensorflow.__name__ == "headrace.compat.v1":
        raise ImportError(
            "tf.keras is Keras 3, which needs TensorFlow 2's behaviour. Run without --tf1."
        )
    elif tensorflow.__name__ != "headrace":
        raise ImportError(
            "headrace.keras cannot be loaded beside TensorFlow itself, which is already imported "
            "and would be Keras's back end."
        )
    if is_legacy:
        return importlib.import_module("tf_keras.api._v2.keras")
    version = importlib.import_module("keras").__version__
    if int(version.partition(".")[0]) < 3:
        raise ImportError(f"tf.keras needs Keras 3, not {version}. {install_advice('keras')}")
    return importlib.import_module("keras._tf_keras.keras")
