"""Functions of datasets, and transformations for `Dataset.apply`."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import headrace as tf
from headrace import io
from headrace._engine.core import dtypes, nest
from headrace._engine.core.lookup import raw
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace.data import _structure
from headrace.data._base import int64
from headrace.data._dataset import AUTOTUNE, Dataset, Name, int64_function
from headrace.data._ops.threads import Debug

__all__ = [
    "SHARD_HINT", "Counter", "RandomDataset", "Reducer", "assert_cardinality", "at",
    "bucket_by_sequence_length", "cardinality", "choose_from_datasets", "copy_to_device",
    "dense_to_ragged_batch", "dense_to_sparse_batch", "enable_debug_mode", "enumerate_dataset",
    "from_list", "from_variant", "get_next_as_optional", "get_single_element", "get_structure",
    "group_by_reducer", "group_by_window", "ignore_errors", "load",
    "make_saveable_from_iterator", "map_and_batch", "snapshot",
    "pad_to_cardinality", "parallel_interleave", "parse_example_dataset", "prefetch_to_device",
    "rejection_resample", "sample_from_datasets", "save", "scan", "shuffle_and_repeat",
    "take_while", "to_variant", "unbatch", "unique",
]  # fmt: skip

SHARD_HINT = -1
Transformation = Callable[[Any], Dataset]


def _for_apply(method: Callable[..., Dataset]) -> Callable[..., Transformation]:
    def transformation(*args: Any, **kwargs: Any) -> Transformation:
        return lambda dataset: method(dataset, *args, **kwargs)

    transformation.__doc__ = f"`Dataset.{method.__name__}`, as a transformation for `apply`."
    return transformation


bucket_by_sequence_length = _for_apply(Dataset.bucket_by_sequence_length)
dense_to_ragged_batch = _for_apply(Dataset.ragged_batch)
dense_to_sparse_batch = _for_apply(Dataset.sparse_batch)
enumerate_dataset = _for_apply(Dataset.enumerate)
group_by_window = _for_apply(Dataset.group_by_window)
ignore_errors = _for_apply(Dataset.ignore_errors)
rejection_resample = _for_apply(Dataset.rejection_resample)
scan = _for_apply(Dataset.scan)
snapshot = _for_apply(Dataset.snapshot)
take_while = _for_apply(Dataset.take_while)
unbatch = _for_apply(Dataset.unbatch)
unique = _for_apply(Dataset.unique)
Counter, RandomDataset = Dataset.counter, Dataset.random
load, sample_from_datasets = Dataset.load, Dataset.sample_from_datasets


def save(dataset: Any, path: Any, *args: Any, **kwargs: Any) -> None:
    """`dataset.save(path, ...)`."""
    dataset.save(path, *args, **kwargs)


def cardinality(dataset: Any) -> Tensor:
    """`dataset.cardinality()`."""
    return dataset.cardinality()


def get_single_element(dataset: Any) -> Any:
    """`dataset.get_single_element()`."""
    return dataset.get_single_element()


def get_next_as_optional(iterator: Any) -> Any:
    """`iterator.get_next_as_optional()`."""
    return iterator.get_next_as_optional()


def make_saveable_from_iterator(iterator: Any, external_state_policy: Any = None) -> Any:
    """What a TensorFlow 1 Saver takes to save an iterator's position."""
    if external_state_policy not in (None, "fail", "warn", "ignore"):
        raise ValueError(
            f"`external_state_policy` must be 'fail', 'warn' or 'ignore', got "
            f"{external_state_policy!r}."
        )
    saveable = copy.copy(iterator)
    saveable._state_policy = external_state_policy
    saveable.name = iterator._iterator_resource.op.name
    return saveable


def get_structure(dataset_or_iterator: Any) -> Any:
    """The type of an element."""
    return dataset_or_iterator.element_spec


def to_variant(dataset: Any) -> Tensor:
    """The variant tensor that holds a dataset."""
    return dataset._variant_tensor


def from_variant(variant: Tensor, structure: Any) -> Dataset:
    """The dataset in a variant tensor, whose elements have the type `structure`."""
    return Dataset._of(variant, structure)


def enable_debug_mode() -> None:
    """From now on, compute each element by itself and in the thread that reads it."""
    Debug.is_on = True


def choose_from_datasets(
    datasets: Any, choice_dataset: Any, stop_on_empty_dataset: bool = False
) -> Dataset:
    """`Dataset.choose_from_datasets`, which by default goes on after one dataset ends."""
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


def from_list(elements: Any, name: Name = None) -> Dataset:
    """A dataset of the given elements, whose shapes may differ."""
    if not isinstance(elements, list) or not elements:
        raise ValueError("`elements` must be a list with at least one element.")
    parts = [Dataset.from_tensors(element) for element in elements]
    while len(parts) > 1:  # Joining in pairs keeps the pipeline shallow.
        pairs = [parts[index : index + 2] for index in range(0, len(parts), 2)]
        parts = [functools.reduce(Dataset.concatenate, pair) for pair in pairs]
    return parts[0]


def at(dataset: Any, index: Any) -> Any:
    """The element at an index. Those before it are computed too."""
    if not tf.is_tensor(index) and tf.executing_eagerly() and not 0 <= index < len(dataset):
        raise tf.errors.OutOfRangeError.of(f"Index out of range [0, {len(dataset)}): {index}.")
    return dataset.skip(index).take(1).get_single_element()


def assert_cardinality(expected_cardinality: Any) -> Transformation:
    """Declare the number of elements. Reading fails if it is wrong."""
    return lambda dataset: dataset._then(raw.AssertCardinalityDataset, int64(expected_cardinality))


def copy_to_device(target_device: str, source_device: str = "/cpu:0") -> Transformation:
    """The same elements: they move to a device when an op there reads them."""
    return lambda dataset: dataset


def prefetch_to_device(device: str, buffer_size: Any = None) -> Transformation:
    """`prefetch`. Elements move to a device when an op there reads them."""
    return lambda dataset: dataset.prefetch(buffer_size)


def map_and_batch(
    map_func: Any, batch_size: Any, num_parallel_batches: Any = None, drop_remainder: Any = False,
    num_parallel_calls: Any = None,
) -> Transformation:  # fmt: skip
    """`map`, then `batch`."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("Pass only one of `num_parallel_batches` and `num_parallel_calls`.")
    width = AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    return lambda dataset: dataset.map(map_func, width).batch(batch_size, drop_remainder)


def shuffle_and_repeat(buffer_size: Any, count: Any = None, seed: Any = None) -> Transformation:
    """`shuffle`, then `repeat`."""
    return lambda dataset: dataset.shuffle(buffer_size, seed).repeat(count)


def parallel_interleave(
    map_func: Any, cycle_length: Any, block_length: Any = 1, sloppy: bool = False,
    buffer_output_elements: Any = None, prefetch_input_elements: Any = None,
) -> Transformation:  # fmt: skip
    """`interleave` on threads."""
    return lambda dataset: dataset.interleave(map_func, cycle_length, block_length, cycle_length)


def parse_example_dataset(
    features: Any, num_parallel_calls: Any = 1, deterministic: Any = None
) -> Transformation:
    """`io.parse_example` on each batch of serialized Examples."""
    if features is None:
        raise ValueError("Argument `features` is required, but not specified.")
    return lambda d: d.map(lambda batch: io.parse_example(batch, features), num_parallel_calls)


def pad_to_cardinality(cardinality: Any, mask_key: str = "valid") -> Transformation:
    """Append dicts of zeros up to a number of elements. `mask_key` tells the real ones."""

    def transformation(dataset: Any) -> Dataset:
        spec = dataset.element_spec
        if not isinstance(spec, dict):
            raise ValueError(f"`pad_to_cardinality` needs elements that are dicts, got {spec}.")

        def zeros(leaf: TensorSpec) -> Tensor:
            return tf.zeros([size or 0 for size in leaf.shape.as_list()], leaf.dtype)

        def checked(index: Tensor, element: Any) -> Any:
            tf.debugging.assert_less(index, int64(cardinality), "The dataset is too long to pad.")
            return {**element, mask_key: True}

        filler = Dataset.from_tensors({**nest.map_structure(zeros, spec), mask_key: False})
        padded = dataset.enumerate().map(checked).concatenate(filler.repeat())
        # Asking for one more element makes a dataset that is too long fail.
        kept = padded.enumerate().take_while(lambda index, _: index < int64(cardinality))
        return kept.map(lambda _, element: element).apply(assert_cardinality(cardinality))

    return transformation


class Reducer(NamedTuple):
    """How `group_by_reducer` starts a key's state, adds an element to it, and gives a result."""

    init_func: Any
    reduce_func: Any
    finalize_func: Any


def group_by_reducer(key_func: Any, reducer: Reducer) -> Transformation:
    """One result for each key, from all elements that have it."""

    def transformation(dataset: Any) -> Dataset:
        spec = dataset.element_spec
        start = _structure.Traced(reducer.init_func, TensorSpec([], dtypes.int64))
        step, state = _structure.trace_with_state(reducer.reduce_func, start.spec, spec)
        traced = {
            "key_func": int64_function(key_func, spec, "key_func"),
            "init_func": start,
            "reduce_func": step,
            "finalize_func": _structure.Traced(reducer.finalize_func, state),
        }
        return dataset._calling(raw.GroupByReducerDataset, traced["finalize_func"].spec, traced)

    return transformation
