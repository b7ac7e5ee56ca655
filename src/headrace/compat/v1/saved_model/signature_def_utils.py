"""SignatureDefs, which name the inputs and outputs of a graph."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.formats import protos
from headrace._engine.formats.saved_model.structures import tensor_info
from headrace._engine.formats.tensor_protos import make_tensor_proto
from headrace.saved_model._constants import (
    CLASSIFY_METHOD_NAME,
    PREDICT_METHOD_NAME,
    REGRESS_METHOD_NAME,
)

__all__ = [
    "build_signature_def", "classification_signature_def", "is_valid_signature",
    "predict_signature_def", "regression_signature_def",
]  # fmt: skip

# The outputs that a method on serialized examples may have.
_OUTPUT_TYPES = {
    CLASSIFY_METHOD_NAME: {"classes": dtypes.string, "scores": dtypes.float32},
    REGRESS_METHOD_NAME: {"outputs": dtypes.float32},
}


def build_signature_def(
    inputs: Any = None, outputs: Any = None, method_name: str | None = None, defaults: Any = None
) -> Any:
    """A SignatureDef from two dicts of TensorInfo, and maybe one of default values."""
    values = {key: make_tensor_proto(value) for key, value in (defaults or {}).items()}
    return protos.SignatureDef(
        inputs=inputs, outputs=outputs, method_name=method_name, defaults=values
    )


def _signature(method_name: str, inputs: Any, outputs: Any) -> Any:
    infos = [
        {key: tensor_info(x) for key, x in (side or {}).items() if x is not None}
        for side in (inputs, outputs)
    ]
    signature = build_signature_def(infos[0], infos[1], method_name)
    if not is_valid_signature(signature):
        wanted = _OUTPUT_TYPES.get(method_name)
        needs = f"string inputs and outputs among {wanted}" if wanted else "inputs and outputs"
        raise ValueError(f"A {method_name} signature needs {needs}, got {inputs} and {outputs}.")
    return signature


def predict_signature_def(inputs: Any, outputs: Any) -> Any:
    """A signature between two dicts of tensors."""
    return _signature(PREDICT_METHOD_NAME, inputs, outputs)


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    """A signature from serialized examples to class names, scores or both."""
    outputs = {"classes": classes, "scores": scores}
    return _signature(CLASSIFY_METHOD_NAME, {"inputs": examples}, outputs)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    """A signature from serialized examples to numbers."""
    return _signature(REGRESS_METHOD_NAME, {"inputs": examples}, {"outputs": predictions})


def is_valid_signature(signature_def: Any) -> bool:
    """Whether TensorFlow Serving could serve a signature."""
    if signature_def is None or not signature_def.inputs or not signature_def.outputs:
        return False
    allowed = _OUTPUT_TYPES.get(signature_def.method_name)
    if allowed is None:
        return signature_def.method_name == PREDICT_METHOD_NAME
    inputs = {key: info.dtype for key, info in signature_def.inputs.items()}
    return inputs == {"inputs": dtypes.string.as_datatype_enum} and all(
        key in allowed and allowed[key] == info.dtype for key, info in signature_def.outputs.items()
    )
