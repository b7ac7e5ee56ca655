"""`tf.GradientTape`: records ops as they are applied, eagerly or in a graph."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from headrace._engine.core import nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.registry import OpDef
from headrace._engine.core.state import state
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.transforms.backprop import (
    Record,
    UnconnectedGradients,
    backprop,
    source_tensor,
    zero_gradient,
)


def _tensors_in(structure: Any) -> list[Any]:
    tensors = [source_tensor(leaf) for leaf in nest.flatten(structure, expand_composites=True)]
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise ValueError(
                f"Passed in object {tensor!r} of type {type(tensor).__name__!r}, expected "
                "tf.Tensor or tf.Variable."
            )
    return tensors


class GradientTape:
    """Records the ops that depend on watched tensors, to differentiate them afterwards."""

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._spent = False
        self._records: list[Record] = []
        # Tensors by id. Holding them keeps the ids from being reused.
        self._tracked: dict[int, Tensor] = {}
        self._variables: dict[int, Any] = {}

    def __enter__(self) -> GradientTape:
        if self in state.recorders:
            raise ValueError("This tape is already recording.")
        self._spent = False
        state.recorders += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        state.recorders = tuple([each for each in state.recorders if each is not self])

    def record(
        self, op: OpDef, inputs: Sequence[Tensor], outputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        """Note an op if a gradient could flow through it. The dispatcher calls this."""
        tracked = self._tracked
        for tensor in inputs:
            if id(tensor) in tracked or self._is_late_output(tensor):
                self._records.append((op, inputs, outputs, attrs))
                for output in outputs:
                    tracked[id(output)] = output
                return

    def _is_late_output(self, tensor: Tensor) -> bool:
        """A branch or loop gains outputs when it is differentiated, after it was recorded."""
        if type(tensor) is not SymbolicTensor or not tensor.value_index:
            return False
        return id(tensor.op.outputs[0]) in self._tracked and bool(tensor.op.functions())

    def variable_accessed(self, variable: Any) -> None:
        """Watch a trainable variable that is being read. Variables call this."""
        if self._watches_variables and variable.trainable and id(variable) not in self._variables:
            self._variables[id(variable)] = variable
            self._tracked[id(variable.handle)] = variable.handle

    def watch(self, tensor: Any) -> None:
        """Record the ops that depend on these tensors or variables from now on."""
        self._tracked.update((id(each), each) for each in _tensors_in(tensor))
        for leaf in nest.flatten(tensor, expand_composites=True):
            if not isinstance(leaf, Tensor):
                self._variables[id(leaf)] = leaf

    def watched_variables(self) -> tuple[Any, ...]:
        """The watched variables, in the order of their first use."""
        return tuple(self._variables.values())

    @contextlib.contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leave the ops of the `with` block off this tape."""
        if self not in state.recorders:
            raise RuntimeError("Trying to stop recording a tape which is not recording.")
        outer = state.recorders
        self.__exit__()
        try:
            yield
        finally:
            state.recorders = outer

    def reset(self) -> None:
        """Forget all that was recorded and watched."""
        self._records, self._tracked, self._variables = [], {}, {}

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """The derivative of the sum of `target` by each of `sources`, nested like `sources`."""
        with self._use():
            return self._gradient(target, sources, output_gradients, unconnected_gradients)

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The derivative of each element of `target` by each element of each source."""
        from headrace._engine.transforms import jacobians  # Heavy, and rarely needed.

        options = unconnected_gradients, parallel_iterations, experimental_use_pfor
        with self._use():
            return jacobians.jacobian(self, target, sources, *options)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each row of `target` by the same row of `source`."""
        from headrace._engine.transforms import jacobians

        options = unconnected_gradients, parallel_iterations, experimental_use_pfor
        with self._use():
            return jacobians.batch_jacobian(self, target, source, *options)

    @contextlib.contextmanager
    def _use(self) -> Iterator[None]:
        """Differentiating ends a tape that is not persistent, which frees what it holds."""
        if self._spent:
            raise RuntimeError(
                "A non-persistent GradientTape can only be used to compute one set of gradients "
                "(or jacobians). Pass persistent=True to use it again."
            )
        if not self._persistent:
            self.__exit__()
        yield
        if not self._persistent:
            self._spent, self._records, self._tracked = True, [], {}

    def _gradient(self, target: Any, sources: Any, output_gradients: Any, unconnected: Any) -> Any:
        if target is None:
            raise TypeError(
                "The `target` of a gradient must be a tensor or a nest of them, not None."
            )
        zeros = UnconnectedGradients(unconnected) is UnconnectedGradients.ZERO
        targets, seeds = self._targets(target, output_gradients)
        tensors = _tensors_in(sources)
        records, watched = self._records, [t for t in tensors if id(t) in self._tracked]
        found = dict(zip(map(id, watched), backprop(records, targets, seeds, watched), strict=True))
        results = [found.get(id(tensor)) for tensor in tensors]
        if zeros:
            pairs = zip(tensors, results, strict=True)
            results = [zero_gradient(t) if result is None else result for t, result in pairs]
        return _nested_like(sources, iter(results))

    def _targets(self, target: Any, output_gradients: Any) -> tuple[list[Tensor], list[Any]]:
        leaves = nest.flatten(target)
        seeds = nest.flatten([None] * len(leaves) if output_gradients is None else output_gradients)
        if len(seeds) != len(leaves):
            raise ValueError(f"Got {len(seeds)} output_gradients for {len(leaves)} targets.")
        targets = []
        for index, leaf in enumerate(leaves):
            if hasattr(leaf, "_gradient_component"):  # A composite: only its values count.
                leaf = leaf._gradient_component()
                seeds[index] = seeds[index] and seeds[index]._gradient_component()
            elif not isinstance(leaf, Tensor) and self not in state.recorders:
                with self:  # Reading a variable must be on the tape.
                    leaf = convert_to_tensor(leaf)
            targets.append(convert_to_tensor(leaf))
        return targets, seeds


def _nested_like(sources: Any, results: Iterator[Any]) -> Any:
    """Nest flat gradients like the sources. A composite's gradient keeps its other components."""

    def take(leaf: Any) -> Any:
        if not nest.is_nested(leaf, expand_composites=True):
            return next(results)
        parts = nest.flatten(leaf, expand_composites=True)
        gradients = [next(results) for _ in parts]
        if all(gradient is None for gradient in gradients):
            return None
        kept = [part if g is None else g for part, g in zip(parts, gradients, strict=True)]
        return nest.pack_sequence_as(leaf, kept, expand_composites=True)

    return nest.map_structure(take, sources)
