"""The collective ops. Their group is one member alone, or one member in each worker.

Their effect keeps them in program order, which is how the workers match them up.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._engine.core import dtypes
from headrace._engine.core.attrs import Attr
from headrace._engine.core.lookup import raw
from headrace._engine.core.op_call import OpCall
from headrace._engine.core.registry import Effect, OpDef, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import value_as_shape
from headrace._engine.core.tensor import Tensor
from headrace.distribute._workers.collectives import MERGES, Collective
from headrace.distribute._workers.link import link_of_size

_GROUP = "group_size: int32, group_key: int32, instance_key: int32"
_ORDERED = f"input: T, {_GROUP}, ordering_token: Nordering_token * resource -> data: T"
_ORDERING: dict[str, Any] = {"is_stateless": False, "Nordering_token": Attr("int", 0)}
_VALUES = dtypes.NUMBERS | {dtypes.bool, dtypes.string}


def _define(op_type: str, signature: str, **attrs: Any) -> OpDef:
    return define_op(
        op_type, signature, Effect.WRITES, communication_hint="auto", timeout_seconds=0.0, **attrs
    )


def _collective(size: Any, group: Any, instance: Any, timeout: float) -> Collective | None:
    """None for a group of one."""
    if size.ndim or group.ndim or instance.ndim:
        raise ValueError("group_size, group_key and instance_key must be scalars.")
    if size < 1:
        raise ValueError(f"group_size must be positive, got {size}.")
    if size == 1:
        return None
    return Collective(link_of_size(int(size)), f"with keys {group}, {instance}", max(timeout, 0))


reduce = _define(
    "CollectiveReduceV2",
    _ORDERED,
    T=dtypes.NUMBERS,
    merge_op=Attr("string", allowed=tuple(MERGES)),
    final_op=Attr("string", allowed=("Id", "Div")),
    max_subdivs_per_device=-1,
    **_ORDERING,
)
reduce.shape(lambda value, *group: value.shape)


@reduce.kernel
def _reduce_kernel(
    value: Any, size: Any, group: Any, instance: Any, tokens: Any,
    *, merge_op: str, final_op: str, timeout_seconds: float,
) -> Any:  # fmt: skip
    collective = _collective(size, group, instance, timeout_seconds)
    if collective is None:
        return value
    total = collective.reduce(value, merge_op)
    if final_op == "Id":
        return total
    if value.dtype.kind in "iu":  # The quotient is rounded toward zero.
        return (total - np.fmod(total, int(size))) // int(size)
    return total / int(size)


@reduce.gradient
def _reduce_gradient(call: OpCall, upstream: Tensor) -> list[Any]:
    # Each worker's input reaches the result on every worker.
    if call.attrs["merge_op"] != "Add":
        raise LookupError(f"A {call.attrs['merge_op']} over workers has no gradient.")
    kept = {name: call.attrs[name] for name in ("merge_op", "final_op", "timeout_seconds")}
    total = raw.CollectiveReduceV2(upstream, *call.inputs[1:4], [], **kept)
    return [total, *[None] * (len(call.inputs) - 1)]


gather = _define("CollectiveGatherV2", _ORDERED, T=_VALUES, **_ORDERING).no_gradient()


@gather.shape
def _gather_shape(value: Tensor, *group: Any) -> TensorShape:
    shape = value.shape.with_rank_at_least(1)
    return shape if shape.rank is None else TensorShape([None]) + shape[1:]


@gather.kernel
def _gather_kernel(
    value: Any, size: Any, group: Any, instance: Any, tokens: Any, *, timeout_seconds: float
) -> Any:
    if not value.ndim:
        raise ValueError("scalars cannot be gathered.")
    collective = _collective(size, group, instance, timeout_seconds)
    return value if collective is None else collective.gather(value)


send = _define("CollectiveBcastSendV2", f"input: T, {_GROUP} -> data: T", T=_VALUES).no_gradient()
send.shape(lambda value, *group: value.shape)


@send.kernel
def _send_kernel(
    value: Any, size: Any, group: Any, instance: Any, *, timeout_seconds: float
) -> Any:
    collective = _collective(size, group, instance, timeout_seconds)
    return value if collective is None else collective.broadcast(value, sends=True)


receive = _define(
    "CollectiveBcastRecvV2",
    f"{_GROUP}, shape: Tshape -> data: T",
    T=_VALUES,
    Tshape=Attr("type", dtypes.int32, dtypes.INDICES),
).no_gradient()
receive.shape(lambda size, group, instance, shape: value_as_shape(shape))


@receive.kernel
def _receive_kernel(
    size: Any, group: Any, instance: Any, shape: Any, *, T: dtypes.DType, timeout_seconds: float
) -> Any:
    collective = _collective(size, group, instance, timeout_seconds)
    if collective is None:
        raise ValueError("a group of one has no sender.")
    return collective.broadcast(np.empty(shape.tolist(), T.numpy), sends=False)
