"""The exchanges that a strategy needs between workers, written as collective ops."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

import headrace as tf
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor
from headrace.distribute._peers import Workers
from headrace.distribute._workers import ops


def _shape_of(tensor: Tensor) -> Any:
    return tensor.shape.as_list() if tensor.shape.is_fully_defined() else raw.Shape(tensor)


@dataclasses.dataclass(frozen=True)
class Cluster(Workers):
    """All workers of a cluster, of which the first is the chief."""

    count: int = 1
    index: int = 0
    bytes_per_pack: int = 0
    timeout_seconds: float = 0

    def with_options(self, options: Any) -> Cluster:
        """The same workers, with the settings that some CommunicationOptions make."""
        if options is None:
            return self
        timeout = options.timeout_seconds
        return dataclasses.replace(
            self,
            bytes_per_pack=options.bytes_per_pack or self.bytes_per_pack,
            timeout_seconds=self.timeout_seconds if timeout is None else timeout,
        )

    @property
    def _group(self) -> tuple[int, int, int]:
        return self.count, 0, 0  # Order matches collectives up, so they need no keys.

    def _packs(self, tensors: list[Tensor]) -> Iterator[list[int]]:
        """The positions of the tensors that travel together."""
        by_dtype = collections.defaultdict(list)
        for position, tensor in enumerate(tensors):
            by_dtype[tensor.dtype].append(position)
        for dtype, positions in by_dtype.items():
            pack, size = [], 0
            for position in positions:
                pack.append(position)
                size += dtype.size * (tensors[position].shape.num_elements() or 0)
                if 0 < self.bytes_per_pack <= size or position == positions[-1]:
                    yield pack
                    pack, size = [], 0

    def _sum_of_pack(self, tensors: list[Tensor]) -> list[Tensor]:
        attrs: dict[str, Any] = {"merge_op": "Add", "final_op": "Id"}
        attrs["timeout_seconds"] = self.timeout_seconds
        if len(tensors) == 1:
            return [ops.reduce(tensors[0], *self._group, [], **attrs)]
        whole = raw.ConcatV2([raw.Reshape(tensor, [-1]) for tensor in tensors], 0)
        sizes = [x.shape.num_elements() or raw.Size(x) for x in tensors]
        parts = tf.split(ops.reduce(whole, *self._group, [], **attrs), tf.stack(sizes))
        results = [raw.Reshape(part, _shape_of(x)) for part, x in zip(parts, tensors, strict=True)]
        for result, tensor in zip(results, tensors, strict=True):
            result.set_shape(tensor.shape)
        return results

    def sum(self, tensors: list[Tensor]) -> list[Tensor]:
        """The sum of each tensor over the workers, in as few transfers as the options allow."""
        results = [tf.convert_to_tensor(tensor) for tensor in tensors]
        for pack in list(self._packs(results)):
            for position, total in zip(
                pack, self._sum_of_pack([results[i] for i in pack]), strict=True
            ):
                results[position] = total
        return results

    def concat(self, tensor: Tensor, axis: int) -> Tensor:
        """The tensors of all workers, joined in their order. Sizes may differ along `axis`."""
        rank = tensor.shape.rank
        if rank is not None and not -rank <= axis < rank:
            raise ValueError(f"A tensor of shape {tensor.shape} has no axis {axis} to gather on.")
        if axis == 0:
            return ops.gather(tensor, *self._group, [], timeout_seconds=self.timeout_seconds)
        axes = tf.range(tf.rank(tensor))
        axis = axis % (rank or tf.rank(tensor))
        swapped = tf.where(tf.equal(axes, 0), axis, tf.where(tf.equal(axes, axis), 0, axes))
        return raw.Transpose(self.concat(raw.Transpose(tensor, swapped), 0), swapped)

    def from_chief(self, tensor: Tensor) -> Tensor:
        """The chief's tensor, which must have the shape of this one."""
        timeout = self.timeout_seconds
        if self.index == 0:
            return ops.send(tensor, *self._group, timeout_seconds=timeout)
        shape = tf.convert_to_tensor(_shape_of(tensor), tf.int32)
        result = ops.receive(*self._group, shape, T=tensor.dtype, timeout_seconds=timeout)
        result.set_shape(tensor.shape)
        return result
