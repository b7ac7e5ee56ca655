"""`tf.device`."""

from headrace._engine.core.scopes import device as device
