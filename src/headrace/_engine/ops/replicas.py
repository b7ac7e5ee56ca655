"""One function run on several accelerator cores at once, and the exchanges between them.

The exchanges have no kernels: they exist only inside the function of a `_Replicate`.
"""

from __future__ import annotations

from typing import Any

from headrace._engine.core import hooks
from headrace._engine.core.attrs import Attr
from headrace._engine.core.function import Function
from headrace._engine.core.registry import Effect, define_op
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.tensor import Tensor

_KINDS = Attr("list(int)", ())  # For each replica, which of several inputs is its own.

# The inputs are `own` tensors for each replica in turn, then those that all share. `f` takes
# one replica's, then the shared ones. The outputs are those of each replica in turn.
replicate = define_op(
    "_Replicate",
    "inputs: *Tin -> outputs: *Tout",
    Effect.READS,
    f=Attr("func"),
    devices=Attr("list(string)"),
    own=int,
)
replicate.takes_device_arrays = True
replicate.shape(lambda inputs, *, f, devices: [x.shape for x in f.outputs] * len(devices))


@replicate.kernel
def _replicate_kernel(inputs: Any, *, f: Function, devices: tuple[str, ...], own: int) -> Any:
    return hooks.run_on_cores(f, devices, own, inputs)


# `groups` gives each replica the number of its group. If it is empty, all are in one.
replica_sum = define_op(
    "_ReplicaSum", "inputs: *T -> outputs: *T", Effect.READS, groups=Attr("list(int)", ())
)
replica_sum.shape(lambda inputs: [x.shape for x in inputs])
replica_sum.gradient(lambda call, *upstream: replica_sum(upstream, groups=call.attrs["groups"]))

replica_concat = define_op(
    "_ReplicaConcat", "values: N * T -> output: T", Effect.READS, axis=int, kinds=_KINDS
)


@replica_concat.shape
def _replica_concat_shape(values: list[Tensor], *, axis: int) -> TensorShape:
    shape = values[0].shape
    if shape.rank is None:
        return shape
    if not -shape.rank <= axis < shape.rank:
        raise ValueError(f"cannot join tensors of shape {shape} along axis {axis}.")
    return TensorShape(
        [None if i == axis % shape.rank else n for i, n in enumerate(shape.as_list())]
    )


replica_pick = define_op("_ReplicaPick", "values: N * T -> output: T", Effect.READS, kinds=_KINDS)
replica_pick.shape(lambda values: values[0].shape)

# A function that each core has the host run.
on_host = define_op("_OnHost", "inputs: *Tin -> outputs: *Tout", Effect.READS, f=Attr("func"))
on_host.shape(lambda inputs, *, f: [x.shape for x in f.outputs])
