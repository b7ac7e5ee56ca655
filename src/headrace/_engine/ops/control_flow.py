"""Ops that call functions: branches, loops and plain calls.

None has an effect of its own, since a node's effect includes those of its functions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, hooks
from headrace._engine.core.attrs import Attr
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.dtypes import DType
from headrace._engine.core.function import Function
from headrace._engine.core.registry import OpDef, define_op
from headrace._engine.core.replay import replay
from headrace._engine.core.resources import box
from headrace._engine.core.shape import UNKNOWN, TensorShape
from headrace._engine.core.tensor import Contents, Tensor
from headrace._engine.ops._list_value import zeros_array
from headrace._engine.ops._rules import scalar_shape

_FUNCTION = Attr("func")
_SHAPES = Attr("list(shape)", ())


def is_true(value: np.ndarray) -> bool:
    """A scalar is true if it is not zero or empty, and any other tensor if it has elements."""
    return bool(value.size if value.ndim else value[()])


to_bool = define_op("ToBool", "input: T -> output: bool").no_gradient()
to_bool.shape(scalar_shape)
to_bool.kernel(is_true)

device_index = define_op("DeviceIndex", "-> index: int32", device_names=Attr("list(string)"))
device_index.no_gradient().shape(scalar_shape)
device_index.kernel(lambda *, device_names: (*device_names, "CPU").index("CPU"))

fake_param = define_op("FakeParam", "-> output: dtype", shape=Attr("shape")).no_gradient()
fake_param.shape(lambda *, shape: shape)


@fake_param.kernel
def _fake_param_kernel(*, dtype: DType, shape: TensorShape) -> np.ndarray:
    if dtype in (dtypes.resource, dtypes.variant):
        return box(None)
    return zeros_array([size or 0 for size in shape.sizes or ()], dtype)


def _either(tensors: Sequence[Tensor], declared: TensorShape = UNKNOWN) -> Any:
    """What is known of an output that is one of these tensors."""
    contents = [tensor.contents for tensor in tensors if tensor.contents is not None]
    is_known = len(contents) == len(tensors) and len({each.dtype for each in contents}) == 1
    shapes = [each.shape for each in (contents if is_known else tensors)]
    shape = functools.reduce(TensorShape.most_specific_compatible_shape, shapes)
    if is_known:
        return Contents(shape, contents[0].dtype)
    return shape.merge_with(declared) if shape.is_compatible_with(declared) else shape


def _check_types(function: Function, inputs: Sequence[Tensor], results: Sequence[DType]) -> None:
    for side, own, given in (
        ("takes", function.inputs, [tensor.dtype for tensor in inputs]),
        ("returns", function.outputs, list(results)),
    ):
        if [tensor.dtype for tensor in own] != given:
            names = [tensor.dtype.name for tensor in own], [dtype.name for dtype in given]
            raise ValueError(f"{function.name} {side} {names[0]}, not {names[1]}.")


def _branch_shapes(
    branches: Sequence[Function], inputs: list[Tensor], types: Any, declared: Any = ()
) -> list[Any]:
    for branch in branches:
        _check_types(branch, inputs, types)
    columns = zip(*[branch.outputs for branch in branches], strict=True)
    declared = declared if len(declared) == len(types) else [UNKNOWN] * len(types)
    return [_either(*pair) for pair in zip(columns, declared, strict=True)]


def _define(op_type: str, signature: str, gradient: Callable[..., Any], **attrs: Any) -> OpDef:
    op = define_op(op_type, signature, **attrs)
    op.raw_gradient(none=True, slices=True)(gradient)
    return op


def _define_call(op_type: str) -> None:
    hints = {"config": "", "config_proto": "", "executor_type": ""}
    op = _define(
        op_type, "args: *Tin -> output: *Tout", hooks.branch_gradient, f=_FUNCTION, **hints
    )
    op.shape(lambda args, *, f, Tout: _branch_shapes([f], args, Tout))
    op.kernel(lambda args, *, f: f.run(args))
    op.unrolling(lambda args, *, f: replay(f, args))


def _define_if(op_type: str) -> None:
    op = _define(
        op_type,
        "cond: Tcond, input: *Tin -> output: *Tout",
        hooks.branch_gradient,
        then_branch=_FUNCTION,
        else_branch=_FUNCTION,
        output_shapes=_SHAPES,
    )

    @op.shape
    def shape(cond: Tensor, args: list[Tensor], **attrs: Any) -> list[Any]:
        branches = attrs["then_branch"], attrs["else_branch"]
        return _branch_shapes(branches, args, attrs["Tout"], attrs["output_shapes"])

    @op.kernel
    def kernel(cond: Any, args: Any, *, then_branch: Function, else_branch: Function) -> Any:
        return (then_branch if is_true(cond) else else_branch).run(args)

    @op.unrolling
    def unrolled(cond: Any, args: Any, *, then_branch: Function, else_branch: Function) -> Any:
        return replay(then_branch if is_true(value_of(cond)) else else_branch, args)


def _chosen(index: np.ndarray, branches: Sequence[Function]) -> Function:
    """The last branch is the default."""
    if index.ndim:
        raise ValueError(f"branch_index must be a scalar, got shape {index.shape}.")
    return branches[int(index) if 0 <= index < len(branches) else -1]


def _define_case(op_type: str) -> None:
    op = _define(
        op_type,
        "branch_index: int32, input: *Tin -> output: *Tout",
        hooks.branch_gradient,
        branches=Attr("list(func)"),
        output_shapes=_SHAPES,
    )
    op.kernel(lambda index, args, *, branches: _chosen(index, branches).run(args))
    op.unrolling(lambda index, args, *, branches: replay(_chosen(value_of(index), branches), args))

    @op.shape
    def shape(index: Tensor, args: list[Tensor], **attrs: Any) -> list[Any]:
        return _branch_shapes(attrs["branches"], args, attrs["Tout"], attrs["output_shapes"])


def _define_while(op_type: str) -> None:
    op = _define(
        op_type,
        "input: *T -> output: *T",
        hooks.loop_gradient,
        cond=_FUNCTION,
        body=_FUNCTION,
        output_shapes=_SHAPES,
        parallel_iterations=10,
    )

    @op.shape
    def shape(args: list[Tensor], *, cond: Function, body: Function, output_shapes: Any) -> Any:
        if len(cond.outputs) != 1:
            raise ValueError(f"{cond.name} returns {len(cond.outputs)} tensors, not one.")
        _check_types(cond, args, [cond.outputs[0].dtype])
        _check_types(body, args, [tensor.dtype for tensor in args])
        if len(output_shapes) != len(args):
            pairs = zip(args, body.outputs, strict=True)
            output_shapes = [_either(pair) if pair[0].contents is None else None for pair in pairs]
        return [x.contents or shape for x, shape in zip(args, output_shapes, strict=True)]

    @op.kernel
    def kernel(values: Any, *, cond: Function, body: Function) -> Any:
        test, step = cond.run, body.run
        while is_true(test(values)[0]):
            values = step(values)
        return values

    @op.unrolling
    def unrolled(values: Any, *, cond: Function, body: Function) -> Any:
        while is_true(cond.run([value_of(tensor) for tensor in values])[0]):
            values = replay(body, values)
        return values


for _prefix in ("", "Stateless"):
    _define_if(f"{_prefix}If")
    _define_case(f"{_prefix}Case")
    _define_while(f"{_prefix}While")
_define_call("PartitionedCall")
_define_call("StatefulPartitionedCall")
