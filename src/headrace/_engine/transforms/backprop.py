"""The reverse walk that serves tapes and graphs alike."""

from __future__ import annotations

import enum
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.indexed_slices import IndexedSlices
from headrace._engine.core.lookup import find_op, raw
from headrace._engine.core.op_call import CUSTOM_GRADIENT, OpCall
from headrace._engine.core.origin import describe
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.state import state
from headrace._engine.core.tensor import SymbolicTensor, Tensor
from headrace._engine.ops._rules import zeros_like

# An op as it was applied: its definition, flat inputs, flat outputs and attributes.
Record = tuple[Any, Sequence[Tensor], Sequence[Tensor], dict[str, Any]]
_DIFFERENTIABLE_KINDS = "fch"  # Floats, complex numbers, and handles that may hold them.
_named_gradients: dict[str, Callable[..., Any]] = {}


class UnconnectedGradients(enum.Enum):
    """What stands for the gradient of a source that the target does not depend on."""

    NONE = "none"
    ZERO = "zero"


class RegisterGradient:
    """Decorator that registers a gradient for an op type, or a name for `gradient_override_map`."""

    def __init__(self, op_type: str) -> None:
        self._name = op_type

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        op = find_op(self._name)
        if self._name in _named_gradients or (op is not None and op.gradient_rule is not None):
            raise KeyError(f"A gradient named {self._name!r} is already registered.")
        _named_gradients[self._name] = function
        if op is not None:
            op.gradient_rule, op.differentiable = function, True
        return function


def is_differentiable(tensor: Tensor) -> bool:
    """Whether a gradient can flow through a tensor of this dtype."""
    return tensor.dtype._kind in _DIFFERENTIABLE_KINDS


def source_tensor(source: Any) -> Any:
    """The tensor at which the gradient of a tensor or variable arrives."""
    return source.handle if hasattr(source, "_should_act_as_resource_variable") else source


def zero_gradient(source: Tensor) -> Tensor:
    """The gradient of a tensor, or of a variable's handle, that nothing depends on."""
    if source.dtype is dtypes.resource and source.contents is not None:
        return zeros_like(raw.ReadVariableOp(source, dtype=source.contents.dtype))
    return zeros_like(source)


def add_gradients(gradients: list[Any]) -> Any:
    """Sum the gradients that reach one tensor. They stay sparse if they all are."""
    if len(gradients) == 1:
        return gradients[0]
    if all(isinstance(gradient, IndexedSlices) for gradient in gradients):
        indices = [gradient.indices for gradient in gradients]
        if len({index.dtype for index in indices}) > 1:
            indices = [raw.Cast(index, DstT=dtypes.int64) for index in indices]
        values = raw.ConcatV2([gradient.values for gradient in gradients], 0)
        return IndexedSlices(values, raw.ConcatV2(indices, 0), gradients[0].dense_shape)
    return raw.AddN([convert_to_tensor(gradient) for gradient in gradients])


def seed_gradient(target: Tensor, given: Any) -> Any:
    """The gradient that the walk starts from at a target: ones unless one is given."""
    if given is None:
        return raw.OnesLike(target)
    if isinstance(given, IndexedSlices) or target.dtype._kind == "h":
        return given
    return convert_to_tensor(given, target.dtype)


def _rule_of(call: OpCall) -> Callable[..., Any]:
    attrs = call.attrs
    rule = attrs.get(CUSTOM_GRADIENT) or call.definition.gradient_rule
    name = attrs.get("_gradient_op_type")
    if name is not None and CUSTOM_GRADIENT not in attrs:
        op = None if name in _named_gradients else find_op(name)
        rule = _named_gradients.get(name) if op is None else op.gradient_rule
    if rule is None:
        where = describe(call.type, call.node and call.node.origin)
        raise LookupError(
            f"No gradient defined for {where}. Wrap it in tf.stop_gradient, or give it one with "
            "tf.custom_gradient."
        )
    return rule


def _input_gradients(call: OpCall, upstream: list[Any]) -> Sequence[Any]:
    op = call.definition
    for index, gradient in enumerate(upstream):
        if gradient is None:
            if not op.gradient_takes_none and call.outputs[index].dtype._kind in "fc":
                upstream[index] = zeros_like(call.outputs[index])
        elif type(gradient) is IndexedSlices and not op.gradient_takes_slices:
            upstream[index] = convert_to_tensor(gradient)
    if state.graph is None:
        gradients = _rule_of(call)(call, *upstream)
    else:
        with op_scope(None, f"{call.name}_grad"):
            gradients = _rule_of(call)(call, *upstream)
    if not isinstance(gradients, (list, tuple)):
        gradients = [gradients]
    if len(gradients) != len(call.inputs):
        raise ValueError(
            f"The gradient of {call.type} returned {len(gradients)} values for "
            f"{len(call.inputs)} inputs."
        )
    return gradients


def _dependent_calls(
    records: Iterable[Record], sources: Sequence[Tensor], stops: Collection[int]
) -> list[OpCall]:
    """The calls through which a gradient could reach a source."""
    reached = {id(source) for source in sources if is_differentiable(source)}
    calls = []
    for op, inputs, outputs, attrs in records:
        needed = [id(tensor) in reached for tensor in inputs]
        if True in needed and (op.differentiable or "_gradient_op_type" in attrs):
            # A copy of the outputs, because differentiating a branch or loop appends to them.
            calls.append(OpCall(op, inputs, tuple(outputs), attrs, needed))
            for tensor in outputs:
                if tensor.dtype._kind in _DIFFERENTIABLE_KINDS and id(tensor) not in stops:
                    reached.add(id(tensor))
    return calls


def backprop(
    records: Iterable[Record],
    targets: Sequence[Tensor],
    seeds: Sequence[Any],
    sources: Sequence[Tensor],
    stops: Sequence[Tensor] = (),
) -> list[Any]:
    """The gradient at each source, or None, from records in the order in which the ops ran."""
    stop_ids, source_ids = set(map(id, stops)), set(map(id, sources))
    calls = _dependent_calls(records, sources, stop_ids - source_ids)
    pending: dict[int, list[Any]] = {}
    for target, seed in zip(targets, seeds, strict=True):
        if is_differentiable(target):
            pending.setdefault(id(target), []).append(seed_gradient(target, seed))
    while calls:
        call = calls.pop()
        upstream, live = [], False
        for output in call.outputs:
            key = id(output)
            arrived = None if key in stop_ids else pending.pop(key, None)
            total = None if arrived is None else add_gradients(arrived)
            if total is not None:
                live = True
                if key in source_ids:
                    pending[key] = [total]
            upstream.append(total)
        if not live:
            continue
        gradients = _input_gradients(call, upstream)
        for tensor, gradient, needed in zip(call.inputs, gradients, call.needed, strict=True):
            if needed and gradient is not None:
                if not isinstance(gradient, (Tensor, IndexedSlices)):
                    gradient = convert_to_tensor(gradient, dtype_hint=tensor.dtype)
                _share_shape(tensor, gradient)
                pending.setdefault(id(tensor), []).append(gradient)
    for key in source_ids & pending.keys():
        pending[key] = [add_gradients(pending[key])]
    return [pending[id(source)][0] if id(source) in pending else None for source in sources]


def _share_shape(tensor: Tensor, gradient: Any) -> None:
    """A gradient has the shape of its tensor, which shape rules often cannot work out."""
    if isinstance(gradient, SymbolicTensor) and tensor.dtype._kind != "h":
        if not gradient.shape.is_compatible_with(tensor.shape):
            raise ValueError(f"A gradient of shape {gradient.shape} cannot belong to {tensor!r}.")
        gradient.set_shape(tensor.shape)
