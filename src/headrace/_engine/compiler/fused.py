"""The op that stands for a cluster of elementwise ops and reductions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._engine.compiler import network_expansions  # noqa: F401 (it fills the table)
from headrace._engine.compiler.expansions import EXPANSIONS, require
from headrace._engine.compiler.primitives import Value, constant
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dispatch import explain_failure
from headrace._engine.core.graph import Operation
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.signature import Attrs
from headrace._engine.core.static import static_value
from headrace._engine.core.tensor import SymbolicTensor

RESHAPES = frozenset({"Reshape", "ExpandDims", "Squeeze"})


class Step(NamedTuple):
    """One op of a program, with the numbers of the values that it reads."""

    op: OpDef
    attrs: Attrs
    reads: tuple[int, ...]
    origin: Any


def is_embedded(tensor: SymbolicTensor) -> bool:
    """Whether a program holds this constant itself: a scalar, or sizes or axes."""
    value = static_value(tensor)
    return value is not None and (value.size == 1 or (tensor.dtype.is_integer and value.size <= 32))


def expand(op_type: str, attrs: Attrs, inputs: Sequence[Value]) -> Sequence[Value]:
    """The outputs of one op, as primitives of its flat inputs."""
    expansion = EXPANSIONS[op_type]
    require(expansion.takes(inputs))
    result = expansion.rule.bind(attrs)(*inputs)
    return [result] if isinstance(result, Value) else result


class Program:
    """Ops in order. Values are numbered: the inputs, the constants, then each op's outputs."""

    def __init__(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[SymbolicTensor],
        outputs: Sequence[SymbolicTensor],
    ) -> None:
        embedded = {id(x): x for node in nodes for x in node.inputs if is_embedded(x)}
        values = [*inputs, *embedded.values(), *[x for node in nodes for x in node.outputs]]
        number = {id(tensor): index for index, tensor in enumerate(values)}
        self.constants: list[Any] = [(x.known, x.dtype) for x in embedded.values()]
        self.steps = [
            Step(n.definition, n.attrs, tuple([number[id(x)] for x in n.inputs]), n.origin)
            for n in nodes
        ]
        self.outputs = [number[id(x)] for x in outputs]
        self.shapes = [x.shape for x in outputs]

    def __repr__(self) -> str:
        return "+".join(step.op.name for step in self.steps)

    @functools.cached_property
    def _kernels(self) -> list[Callable[..., Any]]:
        return [step.op.bind_kernel(step.attrs, step.origin) for step in self.steps]

    def run(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Compute the outputs with each op's NumPy kernel."""
        values = [*inputs, *[value for value, _ in self.constants]]
        for step, kernel in zip(self.steps, self._kernels, strict=True):
            args = [values[number] for number in step.reads]
            try:
                values += kernel(*args)
            except Exception as error:
                raise explain_failure(error, step.op, args, step.attrs, step.origin) from None
        return [values[number] for number in self.outputs]

    def expand(self, inputs: Sequence[Value]) -> list[Value]:
        """The outputs as primitives of the inputs."""
        values = [*inputs, *[constant(*pair) for pair in self.constants]]
        for step in self.steps:
            values += expand(step.op.name, step.attrs, [values[number] for number in step.reads])
        return [values[number] for number in self.outputs]


fused = define_op("_Fused", "inputs: *Tin -> outputs: *Tout", program=Attr("program"))


@fused.shape
def _fused_shape(inputs: list[Any], *, program: Program) -> list[TensorShape]:
    return program.shapes


@fused.kernel
def _fused_kernel(inputs: list[np.ndarray], *, program: Program) -> list[np.ndarray]:
    return program.run(inputs)
