"""The optimizers of `tf.compat.v1.train`. Each names its op, its slots and its settings."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace._engine.core.lookup import find_op
from headrace.compat.v1.train._optimizer import Optimizer

__all__ = [
    "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "FtrlOptimizer",
    "GradientDescentOptimizer", "MomentumOptimizer", "ProximalAdagradOptimizer",
    "ProximalGradientDescentOptimizer", "RMSPropOptimizer",
]  # fmt: skip


class _OpOptimizer(Optimizer):
    """An optimizer whose step is one of the ops in `ops/optimizers.py`."""

    def _configure(
        self, op: str, slots: dict[str, tuple[str, float]], attrs: Any = None, **settings: Any
    ) -> None:
        """`slots` maps the op's inputs to slot names and first values; `settings` are the rest."""
        self._op, self._slot_inputs, self._attrs, self._settings = op, slots, attrs or {}, settings
        self._slot_labels: dict[str, str] = {}
        self._learning_rate = self._lr = settings.get("lr", settings.get("alpha"))

    def _create_slots(self, var_list: list[Any]) -> None:
        for var in var_list:
            for name, value in self._slot_inputs.values():
                self._filled_slot(var, value, name, self._slot_labels.get(name, self._name))

    def _values(self) -> dict[str, Any]:
        return {key: self._call_if_callable(value) for key, value in self._settings.items()}

    def _prepare(self) -> None:
        self._prepared = self._values()

    def _step(self, prefix: str, var: Any, **tensors: Any) -> Any:
        op: Any = find_op(prefix + self._op)
        given = {"var": var.handle, **tensors}
        given |= {
            key: self.get_slot(var, name).handle for key, (name, _) in self._slot_inputs.items()
        }
        for key, value in self._prepared.items():
            given[key] = tf.cast(tf.convert_to_tensor(value, dtype_hint=var.dtype), var.dtype)
        inputs = [given[arg.name] for arg in op.signature.inputs]
        return op(*inputs, use_locking=self._use_locking, **self._attrs)

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        return self._step("ResourceApply", var, grad=grad, delta=grad)

    def _apply_sparse(self, grad: Any, var: Any) -> Any:
        return self._step("ResourceSparseApply", var, grad=grad.values, indices=grad.indices)


def _require_positive(**values: float) -> None:
    for name, value in values.items():
        if value <= 0:
            raise ValueError(f"{name} must be positive, got {value}.")


class GradientDescentOptimizer(_OpOptimizer):
    """Plain gradient descent."""

    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._configure("GradientDescent", {}, alpha=learning_rate)

    def _apply_sparse_duplicate_indices(self, grad: Any, var: Any) -> Any:
        step = grad.values * tf.cast(self._prepared["alpha"], var.dtype)
        return var.scatter_sub(tf.IndexedSlices(step, grad.indices))


class MomentumOptimizer(_OpOptimizer):
    """Gradient descent with momentum."""

    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        slots, attrs = {"accum": ("momentum", 0.0)}, {"use_nesterov": use_nesterov}
        self._configure("Momentum", slots, attrs, lr=learning_rate, momentum=momentum)


class AdamOptimizer(_OpOptimizer):
    """Adam (Kingma and Ba, 2015), with epsilon added after the bias correction."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        slots = {"m": ("m", 0.0), "v": ("v", 0.0)}
        self._configure("Adam", slots, lr=learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon)

    def _create_slots(self, var_list: list[Any]) -> None:
        for beta in ("beta1", "beta2"):
            first = self._call_if_callable(self._settings[beta])
            self._create_non_slot_variable(first, f"{beta}_power", var_list[0])
        super()._create_slots(var_list)

    def _get_beta_accumulators(self) -> tuple[Any, Any]:
        return self._get_non_slot_variable("beta1_power"), self._get_non_slot_variable(
            "beta2_power"
        )

    def _values(self) -> dict[str, Any]:
        first, second = self._get_beta_accumulators()
        return super()._values() | {"beta1_power": first.value(), "beta2_power": second.value()}

    # The moments decay in all rows, so a sparse gradient counts as a dense one.
    _apply_sparse = Optimizer._apply_sparse

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        pairs = zip(self._get_beta_accumulators(), ("beta1", "beta2"), strict=True)
        with tf.control_dependencies(update_ops):
            powers = [v.assign(v * self._prepared[beta], read_value=False) for v, beta in pairs]
        return tf.group(update_ops, powers, name=name_scope)


class AdagradOptimizer(_OpOptimizer):
    """Adagrad (Duchi, Hazan and Singer, 2011)."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        _require_positive(initial_accumulator_value=initial_accumulator_value)
        super().__init__(use_locking, name)
        self._configure(
            "Adagrad", {"accum": ("accumulator", initial_accumulator_value)}, lr=learning_rate
        )


class AdadeltaOptimizer(_OpOptimizer):
    """Adadelta (Zeiler, 2012)."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        slots = {"accum": ("accum", 0.0), "accum_update": ("accum_update", 0.0)}
        self._configure("Adadelta", slots, lr=learning_rate, rho=rho, epsilon=epsilon)


class RMSPropOptimizer(_OpOptimizer):
    """RMSProp. `centered` divides by the gradient's deviation, not by its root mean square."""

    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        slots = {
            "ms": ("rms", 1.0),
            **({"mg": ("mg", 0.0)} if centered else {}),
            "mom": ("momentum", 0.0),
        }
        op = "CenteredRMSProp" if centered else "RMSProp"
        self._configure(op, slots, lr=learning_rate, rho=decay, momentum=momentum, epsilon=epsilon)


class FtrlOptimizer(_OpOptimizer):
    """Follow the regularized leader (McMahan and others, 2013)."""

    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float | None = None,
    ) -> None:
        l1, l2 = l1_regularization_strength, l2_regularization_strength
        shrinkage, self._beta = l2_shrinkage_regularization_strength, beta or 0.0
        if min(-learning_rate_power, initial_accumulator_value, l1, l2, shrinkage, self._beta) < 0:
            raise ValueError(
                "learning_rate_power must be at most 0, and the other settings at least 0."
            )
        super().__init__(use_locking, name)
        slots = {"accum": ("accum", initial_accumulator_value), "linear": ("linear", 0.0)}
        self._configure(
            "FtrlV2",
            slots,
            lr=learning_rate,
            l1=l1,
            l2=l2,
            l2_shrinkage=shrinkage,
            lr_power=learning_rate_power,
        )
        self._slot_labels = {"accum": accum_name or name, "linear": linear_name or name}

    def _values(self) -> dict[str, Any]:
        values = super()._values()
        return (
            values | {"l2": values["l2"] + self._beta / (2 * values["lr"])}
            if self._beta
            else values
        )


class ProximalGradientDescentOptimizer(_OpOptimizer):
    """Gradient descent with L1 and L2 shrinkage after each step."""

    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(use_locking, name)
        l1, l2 = l1_regularization_strength, l2_regularization_strength
        self._configure("ProximalGradientDescent", {}, alpha=learning_rate, l1=l1, l2=l2)


class ProximalAdagradOptimizer(_OpOptimizer):
    """Adagrad with L1 and L2 shrinkage after each step."""

    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        _require_positive(initial_accumulator_value=initial_accumulator_value)
        super().__init__(use_locking, name)
        slots = {"accum": ("accumulator", initial_accumulator_value)}
        l1, l2 = l1_regularization_strength, l2_regularization_strength
        self._configure("ProximalAdagrad", slots, lr=learning_rate, l1=l1, l2=l2)
