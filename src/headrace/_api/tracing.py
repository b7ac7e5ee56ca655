"""`tf.function` and gradients."""

from headrace._engine.transforms.backprop import RegisterGradient, UnconnectedGradients
from headrace._engine.transforms.custom_gradient import (
    custom_gradient,
    grad_pass_through,
    recompute_grad,
)
from headrace._engine.transforms.graph_gradients import gradients
from headrace._engine.transforms.polymorphic_function import function
from headrace._engine.transforms.tape import GradientTape

__all__ = [
    "GradientTape", "RegisterGradient", "UnconnectedGradients", "custom_gradient", "function",
    "grad_pass_through", "gradients", "recompute_grad",
]  # fmt: skip
