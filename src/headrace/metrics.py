"""`tf.metrics`. This module puts `tf.keras.metrics` in its own place."""

import sys

from headrace._alias.keras import load_keras

sys.modules[__name__] = load_keras().metrics
