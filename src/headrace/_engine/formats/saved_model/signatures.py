"""Turns what a caller gives as `signatures` into traces from named tensors to named tensors."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.formats.saved_model.copies import for_one_copy
from headrace._engine.formats.saved_model.restored import SignatureMap
from headrace._engine.formats.saved_model.saved_functions import for_any_variables
from headrace._engine.tracking.containers import children_of
from headrace._engine.transforms.concrete_function import ConcreteFunction, input_specs, trace
from headrace._engine.transforms.polymorphic_function import PolymorphicFunction

DEFAULT_KEY = "serving_default"


def _concrete(function: Any) -> ConcreteFunction | None:
    if isinstance(function, PolymorphicFunction):
        saved = getattr(function, "concrete_functions", ())
        if function.input_signature is not None or len(saved) == 1:
            return function.get_concrete_function()
    return function if isinstance(function, ConcreteFunction) else None


def _named_outputs(result: Any) -> dict[str, Any]:
    if hasattr(result, "_asdict"):
        result = result._asdict()
    elif not isinstance(result, Mapping):
        items = result if isinstance(result, (list, tuple)) else [result]
        result = {f"output_{index}": item for index, item in enumerate(items)}
    for key, value in result.items():
        if not isinstance(key, str) or not isinstance(value, (Tensor, CompositeTensor, TypeSpec)):
            raise ValueError(
                f"A signature must return one tensor, a flat list of them, or a dict from names "
                f"to tensors, but its output {key!r} is {value!r}."
            )
    return dict(result)


def _as_signature(concrete: ConcreteFunction) -> ConcreteFunction:
    concrete = for_one_copy(concrete)
    args, kwargs = concrete.structured_input_signature
    is_plain = all(isinstance(s, TensorSpec) and s.name == key for key, s in kwargs.items())
    if not args and is_plain and isinstance(concrete.structured_outputs, dict):
        _named_outputs(concrete.structured_outputs)
        return concrete
    leaves = input_specs((args, kwargs))
    if not all(isinstance(leaf, TensorSpec) for leaf in leaves):
        raise ValueError(f"A signature cannot take a variable as an argument, as {concrete} does.")
    specs: dict[str, TensorSpec] = {}
    for spec, tensor in zip(leaves, concrete.inputs, strict=False):
        name = spec.name if spec.name and spec.name not in specs else tensor.op.name
        specs[name] = TensorSpec(spec.shape, spec.dtype, name)

    def wrapper(**inputs: Tensor) -> dict[str, Any]:
        result = concrete.call_flat([inputs[name] for name in specs])
        return {} if result is None else _named_outputs(result)

    return trace("signature_wrapper", wrapper, ((), specs), inspect.signature(wrapper))


def _default(root: Any) -> Any:
    """Without any given: the signatures that were loaded, or the only function that can be one."""
    children = children_of(root, "savedmodel", cache={})
    if isinstance(children.get("signatures"), SignatureMap):
        return children["signatures"]
    declared = getattr(root, "_default_save_signature", None)  # In Keras, a property.
    if declared is not None:
        return {DEFAULT_KEY: declared}
    functions = [concrete for concrete in map(_concrete, children.values()) if concrete]
    try:
        (only,) = functions
        return {DEFAULT_KEY: _as_signature(for_any_variables(only))}
    except ValueError:  # There is not exactly one function, or it cannot be a signature.
        return {}


def as_signatures(signatures: Any, root: Any) -> dict[str, ConcreteFunction]:
    """The signatures to save with `root`, by name."""
    signatures = _default(root) if signatures is None else signatures
    result = {}
    named = signatures if isinstance(signatures, Mapping) else {DEFAULT_KEY: signatures}
    for name, function in named.items():
        concrete = _concrete(function)
        if concrete is None:
            raise ValueError(
                f"Expected a tf.function with an input_signature, or a concrete function, for "
                f"the signature {name!r}, but got {function!r}."
            )
        result[name] = _as_signature(concrete)
    return result
