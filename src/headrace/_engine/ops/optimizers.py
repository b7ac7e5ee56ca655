"""One step of each classic optimizer, as an op on a variable and its slots.

Each step is written once, for arrays and tensors alike: `x` is NumPy, or the same functions as
ops. A step takes the variables' values, then the other inputs, and returns the new values.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.core.dtypes import INDICES, NUMBERS
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.tensor import Tensor

_AS_OPS = types.SimpleNamespace(
    sqrt=lambda a: raw.Sqrt(a),
    sign=lambda a: raw.Sign(a),
    maximum=lambda a, b: raw.Maximum(a, b),
    minimum=lambda a, b: raw.Minimum(a, b),
)
Step = Callable[..., tuple[Any, ...]]


class Form(NamedTuple):
    """An op's step, the names of its inputs, and how many of those are variables."""

    step: Step
    names: list[str]
    variables: int


FORMS: dict[str, Form] = {}


def check_shapes(names: list[str], states: list[Any], others: tuple[Any, ...]) -> None:
    """Refuse the inputs of a dense step unless they are scalars or shaped like the variable."""
    for name, value in zip(names, [*states, *others], strict=True):
        like_variable = name in ("grad", "delta") or any(value is state for state in states)
        expected = states[0].shape if like_variable else ()
        if value.shape != expected:
            raise ValueError(f"{name} must have shape {expected}, but has {value.shape}.")


def _define_dense(op: Any, step: Step, names: list[str], count: int) -> None:
    def options(attrs: dict[str, Any]) -> dict[str, Any]:
        return {key: attrs[key] for key in step.__kwdefaults__ or ()}

    @op.kernel
    def kernel(*inputs: np.ndarray, **attrs: Any) -> None:
        cells = [handle.item() for handle in inputs[:count]]

        def change(value: np.ndarray) -> np.ndarray:
            states = [value, *(cell.read() for cell in cells[1:])]
            check_shapes(names, states, inputs[count:])
            new = [
                np.asarray(v, value.dtype)
                for v in step(np, *states, *inputs[count:], **options(attrs))
            ]
            for cell, result in zip(cells[1:], new[1:], strict=True):
                cell.assign(result)
            return new[0]

        cells[0].update(change)

    @op.unrolling
    def unrolling(*inputs: Tensor, **attrs: Any) -> None:
        states = [raw.ReadVariableOp(handle, dtype=attrs["T"]) for handle in inputs[:count]]
        shape = states[0].shape
        for name, value in zip(names[count:], inputs[count:], strict=True):
            value.shape.assert_is_compatible_with(shape if name in ("grad", "delta") else ())
        new = step(_AS_OPS, *states, *inputs[count:], **options(attrs))
        for handle, result in zip(inputs, new, strict=False):
            raw.AssignVariableOp(handle, result, validate_shape=True)


def _define_sparse(op: Any, step: Step, names: list[str], count: int) -> None:
    at = names.index("indices")

    @op.kernel
    def kernel(*inputs: np.ndarray, **attrs: Any) -> None:
        cells, gradient, indices = [h.item() for h in inputs[:count]], inputs[at - 1], inputs[at]
        options = {key: attrs[key] for key in step.__kwdefaults__ or ()}

        def change(*states: np.ndarray) -> None:
            if len(states) < count:  # Each variable hands over its own array, to be written to.
                cells[len(states)].modify(functools.partial(change, *states))
                return
            shape = states[0].shape
            if indices.ndim != 1 or gradient.shape != (*indices.shape, *shape[1:]):
                raise ValueError(f"grad {gradient.shape} must hold one row of var for each index.")
            if any(state.shape != shape for state in states):
                raise ValueError("var and its slots must have the same shape.")
            if np.any((indices < 0) | (indices >= shape[0])):
                raise ValueError(f"an index is not in [0, {shape[0]}).")
            left = np.arange(len(indices))
            while len(left):  # A repeated index takes one step for each time that it occurs.
                rows, first = np.unique(indices[left], return_index=True)
                others = [*inputs[count : at - 1], gradient[left[first]], *inputs[at + 1 :]]
                new = step(np, *(state[rows] for state in states), *others, **options)
                for state, result in zip(states, new, strict=True):
                    state[rows] = result
                left = np.delete(left, first)

        change()


def _optimizer(
    name: str, slots: int, sparse: bool = True, ref: bool = True
) -> Callable[[Step], Step]:
    """Define the ops of a step, whose parameters are named as the op's inputs and attributes."""

    def define(step: Step) -> Step:
        dense = inspect.getfullargspec(step).args[1:]
        attrs = {"T": NUMBERS, "use_locking": False, **(step.__kwdefaults__ or {})}
        forms: list[Any] = [("Apply", dense, attrs, _define_dense)]
        if sparse:
            names = ["grad" if each == "delta" else each for each in dense]
            names.insert(names.index("grad") + 1, "indices")
            forms.append(("SparseApply", names, attrs | {"Tindices": INDICES}, _define_sparse))
        for prefix, names, declared, add_rules in forms:
            rest = [f"{n}: {'Tindices' if n == 'indices' else 'T'}" for n in names[slots + 1 :]]
            inputs = ", ".join([f"{n}: {{0}}" for n in names[: slots + 1]] + rest)
            signature = inputs.format("resource") + " ->"
            op = define_op(f"Resource{prefix}{name}", signature, Effect.WRITES, **declared)
            add_rules(op, step, names, slots + 1)
            FORMS[op.name] = Form(step, names, slots + 1)
            if ref:  # Old graphs hold these. They are translated to the ops above before they run.
                signature = inputs.format("Ref(T)") + " -> out: Ref(T)"
                op = define_op(f"{prefix}{name}", signature, Effect.WRITES, **declared)
                op.shape(lambda var, *others: var.shape)
        return step

    return define


# fmt: off
@_optimizer("GradientDescent", 0, sparse=False)
def _gradient_descent(x: Any, var: Any, alpha: Any, delta: Any) -> Any:
    return (var - alpha * delta,)


@_optimizer("Momentum", 1)
def _momentum(
    x: Any, var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, *, use_nesterov: bool = False
) -> Any:
    accum = accum * momentum + grad
    return var - lr * (grad + accum * momentum if use_nesterov else accum), accum


@_optimizer("KerasMomentum", 1, ref=False)
def _keras_momentum(
    x: Any, var: Any, accum: Any, lr: Any, grad: Any, momentum: Any, *, use_nesterov: bool = False
) -> Any:
    accum = accum * momentum - lr * grad
    return var + (accum * momentum - lr * grad if use_nesterov else accum), accum


def _toward(average: Any, value: Any, decay: Any) -> Any:
    return average + (value - average) * (1 - decay)


@_optimizer("Adam", 2, sparse=False)
def _adam(
    x: Any, var: Any, m: Any, v: Any, beta1_power: Any, beta2_power: Any, lr: Any, beta1: Any,
    beta2: Any, epsilon: Any, grad: Any, *, use_nesterov: bool = False,
) -> Any:
    rate = lr * x.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _toward(m, grad, beta1), _toward(v, grad * grad, beta2)
    direction = _toward(m, grad, beta1) if use_nesterov else m
    return var - direction * rate / (x.sqrt(v) + epsilon), m, v


@_optimizer("AdamWithAmsgrad", 3, sparse=False, ref=False)
def _amsgrad(
    x: Any, var: Any, m: Any, v: Any, vhat: Any, beta1_power: Any, beta2_power: Any, lr: Any,
    beta1: Any, beta2: Any, epsilon: Any, grad: Any,
) -> Any:
    rate = lr * x.sqrt(1 - beta2_power) / (1 - beta1_power)
    m, v = _toward(m, grad, beta1), _toward(v, grad * grad, beta2)
    vhat = x.maximum(vhat, v)
    return var - m * rate / (x.sqrt(vhat) + epsilon), m, v, vhat


@_optimizer("AdaMax", 2, sparse=False)
def _adamax(
    x: Any, var: Any, m: Any, v: Any, beta1_power: Any, lr: Any, beta1: Any, beta2: Any,
    epsilon: Any, grad: Any,
) -> Any:
    m, v = _toward(m, grad, beta1), x.maximum(beta2 * v, abs(grad))
    return var - lr / (1 - beta1_power) * (m / (v + epsilon)), m, v


@_optimizer("AdagradV2", 1)
def _adagrad_v2(
    x: Any, var: Any, accum: Any, lr: Any, epsilon: Any, grad: Any, *, update_slots: bool = True
) -> Any:
    accum = accum + grad * grad if update_slots else accum
    return var - grad * lr / (x.sqrt(accum) + epsilon), accum


@_optimizer("Adagrad", 1)
def _adagrad(x: Any, var: Any, accum: Any, lr: Any, grad: Any, *, update_slots: bool = True) -> Any:
    return _adagrad_v2(x, var, accum, lr, 0, grad, update_slots=update_slots)


@_optimizer("Adadelta", 2)
def _adadelta(
    x: Any, var: Any, accum: Any, accum_update: Any, lr: Any, rho: Any, epsilon: Any, grad: Any
) -> Any:
    accum = _toward(accum, grad * grad, rho)
    update = x.sqrt(accum_update + epsilon) / x.sqrt(accum + epsilon) * grad
    return var - update * lr, accum, _toward(accum_update, update * update, rho)


@_optimizer("RMSProp", 2)
def _rms_prop(
    x: Any, var: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any, grad: Any
) -> Any:
    ms = _toward(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / x.sqrt(ms + epsilon)
    return var - mom, ms, mom


@_optimizer("CenteredRMSProp", 3)
def _centered_rms_prop(
    x: Any, var: Any, mg: Any, ms: Any, mom: Any, lr: Any, rho: Any, momentum: Any, epsilon: Any,
    grad: Any,
) -> Any:
    mg, ms = _toward(mg, grad, rho), _toward(ms, grad * grad, rho)
    mom = mom * momentum + grad * lr / x.sqrt(ms - mg * mg + epsilon)
    return var - mom, mg, ms, mom


@_optimizer("FtrlV2", 2)
def _ftrl_v2(
    x: Any, var: Any, accum: Any, linear: Any, grad: Any, lr: Any, l1: Any, l2: Any,
    l2_shrinkage: Any, lr_power: Any, *, multiply_linear_by_lr: bool = False,
) -> Any:
    scale = lr if multiply_linear_by_lr else 1
    total = accum + grad * grad
    before, after = accum**-lr_power / lr, total**-lr_power / lr
    linear = linear + (grad + 2 * l2_shrinkage * var - (after - before) * var) * scale
    clipped = x.minimum(x.maximum(linear, -l1 * scale), l1 * scale)
    return (clipped - linear) / ((after + 2 * l2) * scale), total, linear


@_optimizer("Ftrl", 2)
def _ftrl(
    x: Any, var: Any, accum: Any, linear: Any, grad: Any, lr: Any, l1: Any, l2: Any, lr_power: Any,
    *, multiply_linear_by_lr: bool = False,
) -> Any:
    options = {"multiply_linear_by_lr": multiply_linear_by_lr}
    return _ftrl_v2(x, var, accum, linear, grad, lr, l1, l2, 0, lr_power, **options)


@_optimizer("ProximalGradientDescent", 0)
def _proximal(x: Any, var: Any, alpha: Any, l1: Any, l2: Any, delta: Any) -> Any:
    moved = var - alpha * delta
    return (x.sign(moved) * x.maximum(abs(moved) - alpha * l1, 0) / (1 + alpha * l2),)


@_optimizer("ProximalAdagrad", 1)
def _proximal_adagrad(x: Any, var: Any, accum: Any, lr: Any, l1: Any, l2: Any, grad: Any) -> Any:
    accum = accum + grad * grad
    return *_proximal(x, var, lr / x.sqrt(accum), l1, l2, grad), accum
# fmt: on
