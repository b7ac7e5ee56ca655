"""What a gradient rule is told about the op that it differentiates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._engine.core.graph import public_attr
from headrace._engine.core.registry import OpDef
from headrace._engine.core.signature import Attrs
from headrace._engine.core.tensor import SymbolicTensor, Tensor

# A private attribute: a gradient rule that replaces the op's own for one call.
CUSTOM_GRADIENT = "_custom_gradient"


class OpCall:
    """One application of an op, eager or in a graph. Inputs and outputs are flat."""

    __slots__ = ("attrs", "definition", "inputs", "needed", "outputs")

    def __init__(
        self,
        definition: OpDef,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        attrs: Attrs,
        needed: Sequence[bool] = (),
    ) -> None:
        self.definition = definition
        self.inputs = inputs
        self.outputs = outputs
        self.attrs = attrs
        self.needed = needed  # Per input: whether its gradient is wanted. If not, None will do.

    @property
    def type(self) -> str:
        """The op's type name."""
        return self.definition.name

    @property
    def node(self) -> Any:
        """The node, or None if the op ran eagerly."""
        first = self.outputs[0]
        return first.op if isinstance(first, SymbolicTensor) else None

    @property
    def name(self) -> str:
        """The node's name, or the type name if the op ran eagerly."""
        return self.type if self.node is None else self.node.name

    def get_attr(self, name: str) -> Any:
        """An attribute in TensorFlow's form, for gradients that users register."""
        return public_attr(self.type, self.attrs, name)
