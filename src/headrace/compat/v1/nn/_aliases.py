"""TensorFlow 2's functions under the names that they had beside the older ones."""

from headrace.nn import (
    avg_pool as avg_pool_v2,
    ctc_beam_search_decoder as ctc_beam_search_decoder_v2,
    ctc_loss as ctc_loss_v2,
    depthwise_conv2d_backprop_filter as depthwise_conv2d_native_backprop_filter,
    depthwise_conv2d_backprop_input as depthwise_conv2d_native_backprop_input,
    max_pool as max_pool_v2,
)

__all__ = [
    "avg_pool_v2", "ctc_beam_search_decoder_v2", "ctc_loss_v2",
    "depthwise_conv2d_native_backprop_filter", "depthwise_conv2d_native_backprop_input",
    "max_pool_v2",
]  # fmt: skip
