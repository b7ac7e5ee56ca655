"""Functions that pick elements of a tensor, or put elements into one."""

from __future__ import annotations

from typing import Any

from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.static import static_int
from headrace._engine.core.tensor import Tensor
from headrace._engine.ops._array_rules import count_between, joined, sizes_of
from headrace._engine.ops._numeric import cast
from headrace._engine.ops._rules import normalize_axis, shape_of
from headrace._engine.ragged.overloads import accepts_ragged

__all__ = [
    "boolean_mask", "dynamic_partition", "dynamic_stitch", "gather", "gather_nd", "scatter_nd",
    "slice", "strided_slice", "tensor_scatter_nd_add", "tensor_scatter_nd_max",
    "tensor_scatter_nd_min", "tensor_scatter_nd_sub", "tensor_scatter_nd_update", "where",
]  # fmt: skip


def slice(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block that starts at `begin`. A size of -1 reaches to the end of its axis."""
    return raw.Slice(input_, begin, size, name=name)


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """What `input_[...]` does, with bounds as vectors and a bit of each mask per position."""
    masks = {key: value for key, value in locals().items() if key.endswith("_mask")}
    bounds = begin, end, raw.OnesLike(begin) if strides is None else strides
    part = raw.StridedSlice(input_, *bounds, name=name, **masks)
    if var is not None:

        def assign(val: Any, name: str | None = None) -> Any:
            value = convert_to_tensor(val, var.dtype)
            op = raw.ResourceStridedSliceAssign
            return var._after(op(var.handle, *bounds, value, name=name, **masks))

        part.assign = assign
    return part


@accepts_ragged("indexing.gather")
def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """The slices at `indices` along an axis. The first `batch_dims` axes of both are paired."""
    if axis is None:
        axis = batch_dims
    is_first = not isinstance(axis, Tensor) and axis == 0
    if is_first and not batch_dims and hasattr(params, "sparse_read"):
        return params.sparse_read(indices, name=name)
    return raw.GatherV2(params, indices, axis, batch_dims=batch_dims, name=name)


@accepts_ragged("indexing.gather_nd")
def gather_nd(
    params: Any,
    indices: Any,
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """The slices at the coordinates that the last axis of `indices` holds."""
    if batch_dims:
        with op_scope(name, "BatchGatherND"):
            indices = convert_to_tensor(indices, name="indices")
            params = convert_to_tensor(params, name="params")
            count = indices.shape.rank
            if count is None or not 0 < batch_dims < count:
                raise ValueError(
                    f"batch_dims {batch_dims} must be less than the rank of indices, which must "
                    f"be known. Their shape is {indices.shape}."
                )
            params.shape[:batch_dims].assert_is_compatible_with(indices.shape[:batch_dims])
            sizes, columns = sizes_of(indices), []
            for axis in range(batch_dims):
                numbers = cast(raw.Range(0, sizes[axis], 1), indices.dtype)
                numbers = raw.Reshape(numbers, [sizes[axis]] + [1] * (count - axis - 1))
                columns.append(raw.BroadcastTo(numbers, [*sizes[:-1], 1]))
            indices, name = raw.ConcatV2([*columns, indices], -1), None
    return raw.GatherNd(params, indices, bad_indices_policy=bad_indices_policy, name=name)


@accepts_ragged("elementwise.where")
def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where the condition holds and `y` elsewhere. Without them: the true coordinates."""
    if x is None and y is None:
        return raw.Where(condition, name=name)
    if x is None or y is None:
        raise ValueError("x and y must both be given, or both be None.")
    return raw.SelectV2(condition, x, y, name=name)


def boolean_mask(tensor: Any, mask: Any, axis: Any = None, name: str = "boolean_mask") -> Tensor:
    """Keep the slices where `mask` is true. Its axes, from `axis` on, become one."""
    with op_scope(name, "boolean_mask"):
        x, mask = convert_to_tensor(tensor, name="tensor"), convert_to_tensor(mask, name="mask")
        count = mask.shape.rank
        if not count:
            raise ValueError(f"The mask must have a known rank of 1 or more, got {mask.shape}.")
        known = static_int(convert_to_tensor(axis)) if isinstance(axis, Tensor) else axis or 0
        if known is not None:
            axis = normalize_axis(known, x.shape.rank) if x.shape.rank else known
            x.shape[axis : axis + count].assert_is_compatible_with(mask.shape)
        # The reshape also checks that the two fit when they run, and keeps the gradient dense.
        sizes, length = shape_of(x), count_between(mask, 0, None)
        x = raw.Reshape(x, joined(sizes[:axis], [length], sizes[axis + count :]))
        places = raw.Squeeze(raw.Where(raw.Reshape(mask, [-1])), squeeze_dims=[1])
        return raw.GatherV2(x, places, axis)


def scatter_nd(
    indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "", name: str | None = None
) -> Tensor:
    """Zeros of `shape`, with `updates` added at the coordinates in `indices`."""
    return raw.ScatterNd(indices, updates, shape, bad_indices_policy=bad_indices_policy, name=name)


def _tensor_scatter(kind: str, doc: str) -> Any:
    def function(
        tensor: Any,
        indices: Any,
        updates: Any,
        bad_indices_policy: str = "",
        name: str | None = None,
    ) -> Tensor:
        op = getattr(raw, f"TensorScatter{kind}")
        return op(tensor, indices, updates, bad_indices_policy=bad_indices_policy, name=name)

    function.__name__ = function.__qualname__ = f"tensor_scatter_nd_{kind.lower()}"
    function.__doc__ = f"A copy of `tensor` whose slices at `indices` are {doc}."
    return function


def tensor_scatter_nd_update(tensor: Any, indices: Any, updates: Any, name: Any = None) -> Tensor:
    """A copy of `tensor` whose slices at `indices` are replaced by `updates`."""
    return raw.TensorScatterUpdate(tensor, indices, updates, name=name)


tensor_scatter_nd_add = _tensor_scatter("Add", "increased by `updates`")
tensor_scatter_nd_sub = _tensor_scatter("Sub", "decreased by `updates`")
tensor_scatter_nd_min = _tensor_scatter("Min", "at most `updates`")
tensor_scatter_nd_max = _tensor_scatter("Max", "at least `updates`")


@accepts_ragged("indexing.dynamic_partition")
def dynamic_partition(
    data: Any, partitions: Any, num_partitions: int, name: str | None = None
) -> list[Tensor]:
    """Deal the slices of `data` into as many tensors, as the numbers in `partitions` say."""
    return raw.DynamicPartition(data, partitions, num_partitions=num_partitions, name=name)


def dynamic_stitch(indices: Any, data: Any, name: str | None = None) -> Tensor:
    """One tensor whose row `indices[m][i]` is `data[m][i]`. Later rows win."""
    return raw.DynamicStitch(indices, data, name=name)
