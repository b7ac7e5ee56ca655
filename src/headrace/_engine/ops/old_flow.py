"""TensorFlow 1's control flow, and other ops that only occur in files.

Most have no kernel: `transforms.legacy` turns them into other ops before they run.
"""

from __future__ import annotations

import functools
from typing import Any

from headrace._engine.core.attrs import Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.shape import SCALAR, TensorShape
from headrace._engine.core.tensor import Tensor


def _passed(x: Tensor) -> Any:
    return x.contents or x.shape


def _merged(inputs: list[Tensor]) -> Any:
    if not inputs:
        raise ValueError("it needs at least one input.")
    if inputs[0].contents is not None and len({x.contents for x in inputs}) == 1:
        return inputs[0].contents, SCALAR
    shapes = [x.shape for x in inputs]
    return functools.reduce(TensorShape.most_specific_compatible_shape, shapes), SCALAR


def _define_flow(prefix: str, kind: str) -> None:
    one = kind.format("T")
    switch = f"data: {one}, pred: bool -> output_false: {one}, output_true: {one}"
    define_op(f"{prefix}Switch", switch).shape(lambda data, pred: [_passed(data)] * 2)
    merge = f"inputs: {kind.format('N * T')} -> output: {one}, value_index: int32"
    define_op(f"{prefix}Merge", merge).shape(_merged)
    passing = f"data: {one} -> output: {one}"
    define_op(f"{prefix}Exit", passing).shape(_passed)
    define_op(f"{prefix}NextIteration", passing).shape(_passed)
    enter = define_op(
        f"{prefix}Enter", passing, frame_name=str, is_constant=False, parallel_iterations=10
    )
    enter.shape(_passed)
    enter.known_value(lambda data, *, is_constant: data.known if is_constant else None)


_define_flow("", "{}")
_define_flow("Ref", "Ref({})")
define_op("LoopCond", "input: bool -> output: bool").shape(_passed)
define_op("ControlTrigger", "->")

# From a function's inputs and the gradients of its outputs to the gradients of its inputs.
define_op("SymbolicGradient", "input: *Tin -> output: *Tout", f=Attr("func"))

# The borders of a graph that TensorFlow has partitioned. Feed the one, and fetch the other's input.
argument = define_op("_Arg", "-> output: T", Effect.READS, index=int).no_gradient()
define_op("_Retval", "input: T ->", Effect.WRITES, index=int).kernel(lambda value: None)


@argument.kernel
def _argument_kernel(*, index: int) -> None:
    raise ValueError(f"You must feed a value for the graph's argument {index}.")


define_op("DisableCopyOnRead", "resource: resource ->", Effect.READS).kernel(lambda resource: None)


def _define_fused(op_type: str, first: str, signature: str, **attrs: Any) -> OpDef:
    """An op that TensorFlow's optimizer leaves behind: a contraction, then `fused_ops`."""
    chain: dict[str, Any] = {
        "fused_ops": Attr("list(string)", ()),
        "epsilon": 1e-4,
        "leakyrelu_alpha": 0.2,
    }
    op = define_op(op_type, signature, **chain, **attrs)

    @op.shape
    def shape(x: Tensor, weights: Tensor, *others: Any, **given: Any) -> Any:
        plain = getattr(raw, first)
        own = {name: value for name, value in given.items() if name in plain.signature.attrs}
        return plain.shape_rule.bind(plain.signature.defaults | own)(x, weights)

    return op


_define_fused(
    "_FusedMatMul",
    "MatMul",
    "a: T, b: T, args: num_args * T -> product: T",
    transpose_a=False,
    transpose_b=False,
)
_define_fused(
    "_FusedConv2D",
    "Conv2D",
    "input: T, filter: T, args: num_args * T -> output: T",
    strides=Attr("list(int)"),
    padding=str,
    explicit_paddings=Attr("list(int)", ()),
    data_format="NHWC",
    filter_format=Attr("string", "HWIO", ("HWIO",)),
    dilations=Attr("list(int)", (1, 1, 1, 1)),
    use_cudnn_on_gpu=True,
)
