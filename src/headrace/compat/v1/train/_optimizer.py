"""The base class of TensorFlow 1's optimizers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

import headrace as tf
from headrace._engine.core.lookup import raw
from headrace._engine.core.state import override, state
from headrace._engine.core.trackable import Trackable
from headrace.compat.v1._graphs import GraphKeys, get_collection_ref
from headrace.compat.v1._variables import Variable, trainable_variables
from headrace.distribute._context import current_program

__all__ = ["Optimizer"]


def create_slot(primary: Any, value: Any, name: str) -> Any:
    """A variable that is not trained and accompanies `primary`, named after it."""
    with tf.init_scope(), tf.name_scope(""):
        return Variable(value, trainable=False, name=f"{primary.name.rpartition(':')[0]}/{name}")


def _graph_of(value: Any) -> contextlib.AbstractContextManager[None]:
    """Work in the graph of a tensor or variable, even when it is not the default one."""
    graph = getattr(value, "graph", None)
    stay = graph is None or tf.inside_function()
    return contextlib.nullcontext() if stay else override(state, graph=graph)


def _padded_unique(indices: Any) -> tuple[Any, Any]:
    """`tf.unique` with the fixed shapes that a TPU needs. Its updates drop the rows of index -1."""
    ordered = tf.sort(indices)
    positions = tf.searchsorted(ordered, indices)  # Equal indices get the place of the first.
    return tf.maximum(raw.UnsortedSegmentMax(indices, positions, tf.size(indices)), -1), positions


class Optimizer(Trackable):
    """Computes gradients and applies them.

    A subclass defines `_apply_dense`, and as needed `_create_slots`, `_prepare`,
    `_apply_sparse` and `_finish`. Gating, aggregation and colocation arguments are hints.
    """

    GATE_NONE, GATE_OP, GATE_GRAPH = range(3)

    def __init__(self, use_locking: bool, name: str) -> None:
        if not name:
            raise ValueError("An optimizer needs a name.")
        self._use_locking = use_locking
        self._name = name
        self._slots: dict[str, dict[Any, Any]] = {}
        self._non_slot_dict: dict[tuple[str, Any], Any] = {}

    def get_name(self) -> str:
        """The name of the optimizer's ops and slots."""
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Any = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Any:
        """Take one step that lowers `loss`, and count it in `global_step`."""
        pairs = self.compute_gradients(loss, var_list=var_list, grad_loss=grad_loss)
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Any]]:
        """Pairs of gradient and variable. In eager mode, `loss` is a function without arguments."""
        variables = None if var_list is None else tf.nest.flatten(var_list)
        if callable(loss):
            with tf.GradientTape() as tape:
                tape.watch(variables or [])
                value = loss()
            variables = list(tape.watched_variables()) if variables is None else variables
            return list(zip(tape.gradient(value, variables, grad_loss), variables, strict=True))
        with _graph_of(loss):
            if tf.executing_eagerly():
                raise RuntimeError("When executing eagerly, `loss` must be a function.")
            variables = trainable_variables() if variables is None else variables
            if not variables:
                raise ValueError("No variables to optimize.")
            return list(zip(tf.gradients(loss, variables, grad_loss), variables, strict=True))

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Any]],
        global_step: Any = None,
        name: str | None = None,
    ) -> Any:
        """Update each variable by its gradient, and count the step in `global_step`."""
        given = list(grads_and_vars)
        pairs = [(gradient, variable) for gradient, variable in given if gradient is not None]
        if not pairs:
            raise ValueError(
                f"No gradients provided for any variable: {[v.name for _, v in given]}. Check that "
                "the loss depends on them through differentiable ops."
            )
        replica = tf.distribute.get_replica_context() if state.trace_context else None
        if replica is None or replica.num_replicas_in_sync == 1:
            return self._apply_pairs(pairs, global_step, name)

        def for_all_replicas(strategy: Any, pairs: list[tuple[Any, Any]]) -> Any:
            sums = strategy.extended.batch_reduce_to("SUM", pairs)
            summed = [(total, pair[1]) for total, pair in zip(sums, pairs, strict=True)]
            return self._apply_pairs(summed, global_step, name)

        return replica.merge_call(for_all_replicas, (pairs,))

    def _update_copies(self, gradient: Any, variable: Any) -> list[Any]:
        """A distributed variable, and each of its slots, stands for one copy after another."""
        strategy = getattr(variable, "_distribute_strategy", None)
        if strategy is None:
            return [self._update(gradient, variable)]
        return strategy.extended.update(
            variable, lambda _, own: self._update(own, variable), (gradient,), group=False
        )

    def _apply_pairs(self, pairs: list[tuple[Any, Any]], global_step: Any, name: str | None) -> Any:
        with _graph_of(pairs[0][1]):
            with tf.init_scope():
                self._create_slots([variable for _, variable in pairs])
            with tf.name_scope(name or self._name) as scope:
                self._prepare()
                updates = [update for pair in pairs for update in self._update_copies(*pair)]
                done = self._finish(updates, scope if global_step is None else "update")
                if global_step is not None:
                    with tf.control_dependencies([done]):
                        done = global_step.assign_add(1, name=scope, read_value=False)
            if done is not None and not tf.inside_function():
                get_collection_ref(GraphKeys.TRAIN_OP).append(done)
            return done

    def _update(self, gradient: Any, variable: Any) -> Any:
        with tf.name_scope("update_" + variable.name.rpartition(":")[0]):
            if not isinstance(gradient, tf.IndexedSlices):
                update = self._apply_dense(tf.convert_to_tensor(gradient, variable.dtype), variable)
            elif variable.constraint is None:
                update = self._apply_sparse_duplicate_indices(gradient, variable)
            else:
                raise RuntimeError("Cannot use a constraint function on a sparse variable.")
            if variable.constraint is None:
                return update
            with tf.control_dependencies([update]):
                return variable.assign(variable.constraint(variable), read_value=False)

    def _create_slots(self, var_list: list[Any]) -> None:
        """Make the variables that the optimizer keeps for each of `var_list`."""

    def _prepare(self) -> None:
        """Make the tensors that all updates share."""

    def _apply_dense(self, grad: Any, var: Any) -> Any:
        return self._resource_apply_dense(grad, var)

    def _resource_apply_dense(self, grad: Any, handle: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _apply_dense.")

    def _apply_sparse_duplicate_indices(self, grad: Any, var: Any) -> Any:
        indices, positions = (_padded_unique if current_program() else raw.Unique)(grad.indices)
        values = raw.UnsortedSegmentSum(grad.values, positions, tf.size(indices))
        return self._apply_sparse(tf.IndexedSlices(values, indices, grad.dense_shape), var)

    def _apply_sparse(self, grad: Any, var: Any) -> Any:
        return self._apply_dense(tf.convert_to_tensor(grad), var)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        return tf.group(update_ops, name=name_scope)

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param

    def get_slot(self, var: Any, name: str) -> Any:
        """The slot of this name that is kept for `var`, or None."""
        return self._slots.get(name, {}).get(var.ref())

    def get_slot_names(self) -> list[str]:
        """The names of the slots."""
        return sorted(self._slots)

    def variables(self) -> list[Any]:
        """All variables that the optimizer has made, by name."""
        slots = [slot for table in self._slots.values() for slot in table.values()]
        found = [v for v in [*slots, *self._non_slot_dict.values()] if v.graph is _outer_graph()]
        return sorted(found, key=lambda variable: variable.name)

    def _get_or_make_slot(self, var: Any, val: Any, slot_name: str, op_name: str) -> Any:
        table = self._slots.setdefault(slot_name, {})
        if var.ref() not in table:
            table[var.ref()] = create_slot(var, val, op_name)
            self._handle_deferred_dependencies((slot_name, id(var)), table[var.ref()])
        return table[var.ref()]

    def _filled_slot(self, var: Any, value: float, slot_name: str, op_name: str) -> Any:
        def initial() -> Any:
            shape = var.shape if var.shape.is_fully_defined() else tf.shape(var)
            return tf.fill(shape, tf.constant(value, var.dtype))

        return self._get_or_make_slot(var, initial, slot_name, op_name)

    def _zeros_slot(self, var: Any, slot_name: str, op_name: str) -> Any:
        return self._filled_slot(var, 0, slot_name, op_name)

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Any) -> Any:
        key = name, colocate_with.graph
        if key not in self._non_slot_dict:
            self._non_slot_dict[key] = Variable(initial_value, trainable=False, name=name)
            self._track_trackable(self._non_slot_dict[key], name, overwrite=True)
        return self._non_slot_dict[key]

    def _get_non_slot_variable(self, name: str, graph: Any = None) -> Any:
        return self._non_slot_dict.get((name, _outer_graph()))


def _outer_graph() -> Any:
    with tf.init_scope():
        return state.graph
