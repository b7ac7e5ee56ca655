"""`tf.keras`. This module puts the published Keras in its own place."""

import sys

from headrace._alias.keras import load_keras

sys.modules[__name__] = load_keras()
