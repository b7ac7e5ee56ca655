"""What Keras 2 registers for TensorFlow 1's mixed precision."""

from headrace._alias.keras2 import offer_callback as register_loss_scale_wrapper

__all__ = ["register_loss_scale_wrapper"]
