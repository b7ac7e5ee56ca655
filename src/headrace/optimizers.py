"""`tf.optimizers`. This module puts `tf.keras.optimizers` in its own place."""

import sys

from headrace._alias.keras import load_keras

sys.modules[__name__] = load_keras().optimizers
