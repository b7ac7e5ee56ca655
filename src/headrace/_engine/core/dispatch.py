"""`apply`: the one way in which an op is run or added to a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._engine.core import errors, hooks
from headrace._engine.core.devices import placement
from headrace._engine.core.origin import Origin, describe, located, without_our_frames
from headrace._engine.core.signature import Attrs, DTypeMismatchError
from headrace._engine.core.state import state
from headrace._engine.core.tensor import EagerTensor, Tensor

if TYPE_CHECKING:
    from headrace._engine.core.graph import Operation
    from headrace._engine.core.registry import OpDef


def match_call(
    op: OpDef, args: Sequence[Any], given: Attrs, scope: str = "", complete: bool = True
) -> tuple[list[Tensor], Attrs]:
    """The flat input tensors and the full attributes of a call."""
    signature = op.signature
    try:
        attrs = signature.normalize_attrs(given) if given else {}
        inputs = signature.convert_inputs(args, attrs, scope)
        return inputs, signature.complete_attrs(attrs) if complete else attrs
    except (TypeError, ValueError) as error:
        message = f"{describe(op.name, None)}: {error}"
        if isinstance(error, DTypeMismatchError) and state.graph is None:
            raise errors.InvalidArgumentError.of(message) from None
        raise (TypeError if isinstance(error, TypeError) else ValueError)(message) from None


def call(op: OpDef, args: Sequence[Any], given: Attrs, name: str | None) -> Any:
    """Convert a caller's arguments, apply the op and arrange its outputs."""
    graph = state.graph
    # The name is settled first, because constant inputs are named after their consumer.
    scope = "" if graph is None else graph.full_name(name or op.name) + "/"
    inputs, attrs = match_call(op, args, given, scope)
    outputs, node = apply_with_node(op, inputs, attrs, scope)
    if op.signature.has_one_output:
        return outputs[0]
    return op.group_outputs(outputs, attrs) if op.signature.outputs else node


def apply(
    op: OpDef, inputs: Sequence[Tensor], attrs: Attrs, name: str | None = None
) -> Sequence[Tensor]:
    """Apply an op to a flat list of tensors, with all its attributes in their normal form."""
    return apply_with_node(op, inputs, attrs, name)[0]


def apply_with_node(
    op: OpDef,
    inputs: Sequence[Tensor],
    attrs: Attrs,
    name: str | None = None,
    origin: Origin | None = None,
) -> tuple[Sequence[Tensor], Operation | None]:
    """Like `apply`, and also return the node if one was added. A copy passes its `origin`."""
    graph, recorders = state.graph, state.recorders
    node = None
    outputs: Sequence[Tensor]
    if graph is not None:
        node = graph.add_node(op, inputs, attrs, name, origin)
        outputs, attrs = node.outputs, node.attrs
    elif recorders and op.unrolling_rule is not None:
        result = op.unrolling_rule.bind(attrs, origin)(*op.signature.group_inputs(inputs, attrs))
        return op.signature.flatten_outputs(result), None
    elif placement.is_active or op.takes_device_arrays:
        outputs = hooks.place_op(op, inputs, attrs, origin)
    else:
        results = hooks.run_op(op, [value_of(tensor) for tensor in inputs], attrs, origin)
        outputs = list(map(EagerTensor, results, op.signature.output_dtypes(attrs)))
    # Recorders see the caller's own tensors, not what a function graph captured them as.
    for recorder in recorders:
        recorder.record(op, inputs, outputs, attrs)
    return outputs, node


def value_of(tensor: Any) -> np.ndarray:
    """The array of an eager tensor. A symbolic one has leaked from its graph."""
    if isinstance(tensor, EagerTensor):
        return tensor._value
    raise TypeError(
        f"{tensor!r} is out of scope and cannot be used here. It belongs to {tensor.graph}, where "
        f"it was made by {describe(tensor.op.type, tensor.op.origin)}. Return it from that "
        "function, or store it in a tf.Variable."
    )


def run_reference(
    op: OpDef, attrs: Attrs, origin: Origin | None
) -> Callable[..., list[np.ndarray]]:
    """The NumPy kernel as a function of flat arrays that is silent, and raises clear errors."""
    try:
        kernel = np.errstate(all="ignore")(op.bind_kernel(attrs, origin))
    except NotImplementedError as error:
        raise located(error, op.name, origin) from None

    def run(*values: np.ndarray) -> list[np.ndarray]:
        try:
            return kernel(*values)
        except Exception as error:
            raise explain_failure(error, op, values, attrs, origin) from error.__cause__

    return run


def explain_failure(
    error: Exception, op: OpDef, values: Sequence[np.ndarray], attrs: Attrs, origin: Origin | None
) -> Exception:
    """The error to raise for a failed kernel. The shape rule words it better than NumPy does."""
    if getattr(error, "_passes_through_ops", False):
        return without_our_frames(error)
    if isinstance(error, (ValueError, IndexError, TypeError)) and op.shape_rule is not None:
        types = [dtype for arg in op.signature.inputs for dtype in arg.dtypes(attrs)]
        tensors = list(map(EagerTensor, values, types))
        try:
            op.shape_rule.bind(attrs)(*op.signature.group_inputs(tensors, attrs))
        except ValueError as clearer:
            error = clearer
        except (IndexError, TypeError):
            pass  # The rule has nothing better to say.
    return located(error, op.name, origin)
