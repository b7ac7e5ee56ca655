"""An optimizer for the replicas of a TPU computation."""

from __future__ import annotations

from typing import Any

import headrace as tf
from headrace.compat.v1.losses import Reduction
from headrace.compat.v1.tpu._computations import cross_replica_sum, replica_groups
from headrace.compat.v1.train._optimizer import Optimizer
from headrace.distribute._context import current_program

__all__ = ["CrossShardOptimizer"]


class CrossShardOptimizer(Optimizer):
    """Wraps an optimizer so that it applies the mean, or the sum, of all shards' gradients."""

    def __init__(
        self,
        opt: Optimizer,
        reduction: str = Reduction.MEAN,
        name: str = "CrossShardOptimizer",
        group_assignment: Any = None,
    ) -> None:
        if reduction not in (Reduction.SUM, Reduction.MEAN):
            raise ValueError(f"The reduction must be SUM or MEAN, got {reduction!r}.")
        if not isinstance(opt, Optimizer):
            raise TypeError(f"`opt` must be a tf.compat.v1.train.Optimizer, got {opt!r}.")
        super().__init__(False, name)
        self._opt, self._reduction, self._group_assignment = opt, reduction, group_assignment

    def compute_gradients(self, loss: Any, var_list: Any = None, *args: Any, **kwargs: Any) -> Any:
        """This shard's gradients, scaled so that their sum over the shards is the reduction."""
        program = current_program()
        size = replica_groups(self._group_assignment, program.count if program else 1).count(0)
        if size > 1 and self._reduction == Reduction.MEAN:
            whole = loss
            loss = (lambda: whole() / size) if callable(whole) else whole / size
        return self._opt.compute_gradients(loss, var_list, *args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: Any, global_step: Any = None, name: str | None = None
    ) -> Any:
        """Apply the sum of the shards' gradients."""
        summed = []
        for gradient, variable in grads_and_vars:
            if gradient is not None:
                gradient = cross_replica_sum(tf.convert_to_tensor(gradient), self._group_assignment)
            summed.append((gradient, variable))
        return self._opt.apply_gradients(summed, global_step, name)

    def get_slot(self, var: Any, name: str) -> Any:
        """The wrapped optimizer's slot."""
        return self._opt.get_slot(var, name)

    def get_slot_names(self) -> list[str]:
        """The names of the wrapped optimizer's slots."""
        return self._opt.get_slot_names()

    def variables(self) -> list[Any]:
        """The wrapped optimizer's variables."""
        return self._opt.variables()
