"""The methods of Dataset that need more than a few lines."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import TypeSpec
from headrace._engine.core.convert import convert_to_tensor, to_array
from headrace._engine.core.dispatch import value_of
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_value, value_as_shape
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace.data import _structure
from headrace.data._base import DatasetBase, int64
from headrace.data._ops.source import UNKNOWN


def paths(value: Any) -> Tensor:
    """Strings, bytes or Path objects as a string tensor."""
    plain = nest.map_structure(lambda x: os.fspath(x) if isinstance(x, os.PathLike) else x, value)
    tensor = convert_to_tensor(plain, dtype_hint=dtypes.string)
    if tensor.dtype is not dtypes.string:
        raise TypeError(f"File names must be strings, got {tensor.dtype.name}.")
    return tensor


def list_files(cls: Any, pattern: Any, shuffle: bool, seed: Any) -> Any:
    """`Dataset.list_files`."""
    pattern = paths(pattern)
    found, listed = raw.MatchingFiles(pattern), raw.Reshape(pattern, [-1])
    message = "No files matched pattern: " + raw.ReduceJoin(listed, 0, separator=", ")
    with tf.control_dependencies([tf.debugging.Assert(raw.Size(found) > 0, [message])]):
        files = cls.from_tensor_slices(raw.Identity(found))
    return files.shuffle(UNKNOWN, seed) if shuffle else files


def spec_from_types(types: Any, shapes: Any = None) -> Any:
    """The type of an element, from TensorFlow 1's separate nests of dtypes and shapes."""
    flat = nest.flatten(types)
    shapes = [None] * len(flat) if shapes is None else _structure.leaves_like(types, shapes)
    return nest.pack_sequence_as(types, list(map(TensorSpec, shapes, flat)))


def _arrays(spec: Any, value: Any) -> list[np.ndarray]:
    """What a generator yielded for one leaf of its signature."""
    if isinstance(spec, TensorSpec):
        if isinstance(value, (Tensor, np.ndarray, np.generic)) and spec.dtype != dtypes.string:
            array = np.array(value, spec.dtype.numpy)
        else:
            try:
                array = to_array(value, spec.dtype)[0]
            except TypeError:  # NumPy's conversion is looser: it takes 1.0 for an integer.
                if spec.dtype is dtypes.string:
                    raise
                array = np.array(value, spec.dtype.numpy)
        if spec.shape.is_compatible_with(TensorShape.of(array.shape)):
            return [array]
        found = f"shape {array.shape} where an element of shape {spec.shape}"
    else:
        value = _structure.normalize(value)
        if spec.is_compatible_with(_structure.spec_of(value)):
            return list(map(value_of, _structure.to_tensors(spec, value)))
        found = f"{_structure.spec_of(value)} where an element of {spec}"
    raise TypeError(f"`generator` yielded an element of {found} was expected.")


def from_generator(cls: Any, generator: Any, args: Any, types: Any, shapes: Any, spec: Any) -> Any:
    """`Dataset.from_generator`."""
    if not callable(generator):
        raise TypeError("`generator` must be a function that returns an iterable.")
    if (spec is None) == (types is None) or (spec is not None and shapes is not None):
        raise TypeError("Pass either `output_signature`, or `output_types` and maybe its shapes.")
    spec = spec_from_types(types, shapes) if spec is None else spec
    leaves: list[Any] = []
    _structure.map_leaves(leaves.append, spec)
    for leaf in leaves:
        if not isinstance(leaf, TypeSpec):
            raise TypeError(
                "`output_signature` must contain objects that are subclass of `tf.TypeSpec` but "
                f"found {type(leaf)}. Nest them in tuples or dicts."
            )

    def element(value: Any) -> tuple[np.ndarray, ...]:
        try:
            parts = _structure.leaves_like(spec, value)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"`generator` yielded an element of another structure. {error}"
            ) from None
        return tuple(array for arrays in map(_arrays, leaves, parts) for array in arrays)

    def start(arrays: list[np.ndarray]) -> Iterator[Any]:
        return map(element, generator(*[a.copy() if a.ndim else a[()] for a in arrays]))

    arguments = [convert_to_tensor(arg) for arg in (() if args is None else args)]
    return cls._made_by(raw._PythonDataset, spec, arguments, _callback=start)


def _padded_shape(given: Any, spec: TensorSpec) -> tuple[Tensor, TensorShape]:
    if isinstance(given, Tensor) or any(isinstance(x, Tensor) for x in nest.flatten(given)):
        sizes = given if isinstance(given, Tensor) else [-1 if x is None else x for x in given]
        tensor = int64(sizes if isinstance(sizes, Tensor) else raw.Pack([*map(int64, sizes)]))
        shape = value_as_shape(tensor)
    else:
        listed = given if isinstance(given, (list, tuple)) else TensorShape(given).sizes
        if listed is None:
            raise ValueError("You must provide `padded_shapes` for a component of unknown rank.")
        shape = TensorShape([None if size is None or size == -1 else size for size in listed])
        tensor = int64(np.array([-1 if n is None else n for n in shape.as_list()], np.int64))
    pairs = zip(shape.sizes or (), spec.shape.sizes or (), strict=False)
    too_small = any(a is not None and b is not None and a < b for a, b in pairs)
    if too_small or len({shape.rank, spec.shape.rank} - {None}) > 1:
        raise ValueError(f"The padded shape {shape} is not compatible with the shape {spec.shape}.")
    return tensor, shape


def _padding_value(given: Any, spec: TensorSpec) -> Tensor:
    zero = b"" if spec.dtype is dtypes.string else np.zeros((), spec.dtype.numpy)
    value = convert_to_tensor(zero if given is None else given, dtype_hint=spec.dtype)
    if value.dtype is not spec.dtype:
        raise TypeError(f"The padding value {given!r} must have the dtype {spec.dtype.name}.")
    if value.shape.rank:
        raise ValueError(f"A padding value must be a scalar, got shape {value.shape}.")
    return value


def padding(spec: Any, shapes: Any, values: Any) -> tuple[Any, list[Tensor], list[Tensor]]:
    """The type of a padded element, and the shapes and values for `PaddedBatchDatasetV2`."""
    leaves = nest.flatten(spec)
    if not all(isinstance(leaf, TensorSpec) for leaf in leaves):
        raise TypeError(f"`padded_batch` only pads dense tensors, but elements are {spec}.")
    shapes = [s.shape for s in leaves] if shapes is None else _structure.leaves_like(spec, shapes)
    is_shared = not nest.is_nested(values)
    values = [values] * len(leaves) if is_shared else _structure.leaves_like(spec, values)
    tensors, static = zip(*map(_padded_shape, shapes, leaves), strict=True)
    padded = [TensorSpec(shape, leaf.dtype) for shape, leaf in zip(static, leaves, strict=True)]
    return nest.pack_sequence_as(spec, padded), [*tensors], [*map(_padding_value, values, leaves)]


def as_ragged_rows(dataset: Any, splits_dtype: Any) -> Any:
    """The dataset with each tensor of varying shape packed as a row of a ragged tensor."""

    def row_spec(spec: Any) -> Any:
        if not isinstance(spec, TensorSpec) or None not in (spec.shape.sizes or ()):
            return spec
        rank = max(axis for axis, size in enumerate(spec.shape.as_list()) if size is None)
        return tf.RaggedTensorSpec(spec.shape, spec.dtype, rank, splits_dtype)

    def packed(value: Any, spec: Any) -> Any:
        if isinstance(value, Tensor) and not isinstance(spec, TensorSpec) and spec.ragged_rank:
            options = {"ragged_rank": spec.ragged_rank, "row_splits_dtype": splits_dtype}
            value = tf.RaggedTensor.from_tensor(value, **options)
        return tuple(_structure.to_tensors(spec, value))

    spec = nest.map_structure(row_spec, dataset.element_spec)
    traced = _structure.Traced(
        lambda x: tuple(map(packed, nest.flatten(x), nest.flatten(spec))), (dataset.element_spec,)
    )
    return dataset._mapped(traced, spec)


def sparse_batch(dataset: Any, batch_size: Any, row_shape: Any) -> Any:
    """`Dataset.sparse_batch`."""
    if not isinstance(dataset.element_spec, TensorSpec):
        raise TypeError(f"`sparse_batch` needs elements of one tensor, got {dataset.element_spec}.")
    sizes, shape = _padded_shape(row_shape, TensorSpec(None))

    def sparse(x: Tensor) -> Any:
        x = tf.ensure_shape(x, [None] * len(shape))
        own = raw.Shape(x, out_type=dtypes.int64)
        fits = tf.reduce_all((sizes < 0) | (own <= sizes))
        tf.debugging.Assert(fits, ["An element's shape is larger than row_shape:", own])
        indices = raw.Where(tf.ones_like(x, dtypes.bool))
        return tf.SparseTensor(indices, tf.reshape(x, [-1]), tf.where(sizes < 0, own, sizes))

    spec = tf.SparseTensorSpec(shape, dataset.element_spec.dtype)
    return dataset._mapped(_structure.Traced(sparse, dataset.element_spec), spec).batch(batch_size)


def bucketed(
    dataset: Any, length_of: Any, boundaries: Any, batch_sizes: Any, shapes: Any, values: Any,
    to_boundary: bool, no_padding: bool, drop_remainder: Any,
) -> Any:  # fmt: skip
    """`Dataset.bucket_by_sequence_length`."""
    if len(batch_sizes) != len(boundaries) + 1:
        raise ValueError(
            f"There must be one more batch size than boundaries, got {len(batch_sizes)} sizes and "
            f"{len(boundaries)} boundaries."
        )
    boundaries, batch_sizes, spec = (
        int64(list(boundaries)),
        int64(batch_sizes),
        dataset.element_spec,
    )

    def bucket_of(*element: Any) -> Tensor:
        return tf.reduce_sum(tf.cast(boundaries <= int64(length_of(*element)), dtypes.int64))

    def batches(bucket: Any, window: Any) -> Any:
        padded = shapes
        if to_boundary:
            message = "With pad_to_bucket_boundary, lengths must be below the last boundary."
            tf.debugging.Assert(bucket < tf.size(boundaries, dtypes.int64), [message])
            own = [leaf.shape for leaf in nest.flatten(spec)]
            given = own if shapes is None else _structure.leaves_like(spec, shapes)
            length = boundaries[bucket] - 1
            filled = [[length if n is None else n for n in TensorShape(s).as_list()] for s in given]
            padded = nest.pack_sequence_as(spec, filled)
        if no_padding:
            return window.batch(batch_sizes[bucket], drop_remainder)
        return window.padded_batch(batch_sizes[bucket], padded, values, drop_remainder)

    return dataset.group_by_window(bucket_of, batches, window_size_func=lambda k: batch_sizes[k])


def sample(cls: Any, datasets: Any, weights: Any, random: Callable[[], Any], stop: bool) -> Any:
    """`Dataset.sample_from_datasets`."""
    if not datasets:
        raise ValueError("Invalid `datasets`: there must be at least one.")

    def choose(chances: Tensor, seed: Tensor) -> Tensor:
        return tf.random.stateless_categorical(raw.Log(chances)[None], 1, seed)[0, 0]

    if isinstance(weights, DatasetBase):
        choices = cls.zip(weights, random().batch(2)).map(choose)
        return cls.choose_from_datasets(datasets, choices, stop)
    weights = convert_to_tensor([1.0] * len(datasets) if weights is None else weights)
    if not weights.shape.is_compatible_with([len(datasets)]):
        raise ValueError(
            f"There are {len(datasets)} datasets, but weights of shape {weights.shape}."
        )
    if not weights.dtype.is_floating:
        raise TypeError(f"`weights` must be float32 or float64, got {weights.dtype.name}.")
    if (known := static_value(weights)) is not None and known.any():
        # A dataset that is never chosen would never be seen to end.
        datasets = [each for each, weight in zip(datasets, known, strict=True) if weight > 0]
        weights = convert_to_tensor(known[known > 0])
    if len(datasets) == 1:
        return datasets[0]
    choices = random().batch(2).map(lambda seed: choose(weights, seed))
    return cls.choose_from_datasets(datasets, choices, stop)


def resampled(dataset: Any, class_of: Any, target: Any, initial: Any, seed: Any) -> Any:
    """`Dataset.rejection_resample`."""
    target = tf.cast(target, dtypes.float32)

    def judge(counts: Any, item: Any) -> Any:
        element, word = item
        label = class_of(*_structure.as_arguments(element))
        counts += tf.one_hot(label, tf.size(target), dtype=dtypes.int64)
        found = counts if initial is None else initial
        ratios = tf.math.divide_no_nan(target, tf.cast(found, dtypes.float32))
        keeps = tf.cast(word, dtypes.float32) < 2.0**32 * ratios[label] / tf.reduce_max(ratios)
        return counts, (keeps, label, element)

    # Starting each count above zero keeps the first estimates from being extreme.
    judged = dataset.zip(dataset, dataset.random(seed, True)).scan(
        tf.fill(tf.shape(target), int64(10)), judge
    )
    return judged.filter(lambda keeps, *_: keeps).map(lambda _, label, element: (label, element))
