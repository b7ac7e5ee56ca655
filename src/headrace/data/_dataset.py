"""`tf.data.Dataset`: its sources and transformations."""

from __future__ import annotations

import copy
import functools
from typing import Any

import numpy as np

from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.static import static_int, static_value
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace.data import _recipes, _structure
from headrace.data._base import DatasetBase, DatasetSpec, check_datasets, int64, seeds
from headrace.data._ops.source import AUTOTUNE, INFINITE, UNKNOWN
from headrace.data._structure import Traced

__all__ = ["AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY", "Dataset", "DatasetSpec"]

INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = INFINITE, UNKNOWN
_INT64 = TensorSpec([], dtypes.int64)
_ENDLESS = 2**63 - 1
Name = str | None


def _predicate(function: Any, spec: Any) -> Traced:
    traced = Traced(function, spec)
    if not TensorSpec([], dtypes.bool).is_compatible_with(traced.spec):
        raise ValueError(f"The predicate must return a scalar tf.bool, got {traced.spec}.")
    return traced


def _of_datasets(function: Any, spec: Any) -> Traced:
    def finish(result: Any) -> Any:
        check_datasets([result], "The result of the function")
        return result

    return Traced(function, spec, finish)


def int64_function(function: Any, spec: Any, role: str) -> Traced:
    """Trace a function that must give one integer."""
    traced = Traced(function, spec, lambda x: convert_to_tensor(x, dtype_hint=dtypes.int64))
    if not _INT64.is_compatible_with(traced.spec):
        raise ValueError(f"`{role}` must return a scalar tf.int64, got {traced.spec}.")
    return traced


def _static_size(batch_size: Tensor, drop_remainder: Any) -> int | None:
    drops = static_value(convert_to_tensor(drop_remainder))
    return static_int(batch_size) if drops is not None and drops else None


class Dataset(DatasetBase):
    """A sequence of elements that is computed as it is read.

    An element is a tensor or a composite tensor, or tuples and dicts of them. `name` and
    `deterministic` are hints: elements always come in order.
    """

    @classmethod
    def from_tensors(cls, tensors: Any, name: Name = None) -> Dataset:
        """A dataset with one element."""
        element = _structure.normalize(tensors)
        spec = _structure.spec_of(element)
        return cls._made_by(raw.TensorDataset, spec, _structure.to_tensors(spec, element))

    @classmethod
    def from_tensor_slices(cls, tensors: Any, name: Name = None) -> Dataset:
        """A dataset with one element for each row of the tensors."""
        element = _structure.normalize(tensors)
        whole = _structure.spec_of(element)
        spec, flat = _structure.unbatched(whole), _structure.to_tensors(whole, element, True)
        if not flat:
            raise ValueError("Invalid `tensors`: there must be at least one tensor.")
        sizes = sorted({tensor.shape.sizes[0] for tensor in flat if tensor.shape.sizes} - {None})  # type: ignore[type-var]
        if len(sizes) > 1:
            raise ValueError(
                f"Dimensions {sizes[0]} and {sizes[1]} are not compatible: all tensors must have "
                "the same number of rows."
            )
        return cls._made_by(raw.TensorSliceDataset, spec, flat)

    @classmethod
    def from_generator(
        cls, generator: Any, output_types: Any = None, output_shapes: Any = None, args: Any = None,
        output_signature: Any = None, name: Name = None,
    ) -> Dataset:  # fmt: skip
        """What `generator(*args)` yields, converted to the given signature or types."""
        given = output_types, output_shapes, output_signature
        return _recipes.from_generator(cls, generator, args, *given)

    @classmethod
    def range(cls, *args: Any, output_type: Any = dtypes.int64, name: Name = None) -> Dataset:
        """The numbers of Python's `range`."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"range takes 1 to 3 arguments, got {len(args)}.")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        return cls._made_by(raw.RangeDataset, TensorSpec([], output_type), *map(int64, bounds))

    @classmethod
    def counter(
        cls, start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: Name = None
    ) -> Dataset:
        """Numbers without end."""
        first, step = convert_to_tensor(start, dtype), convert_to_tensor(step, dtype)
        return cls.range(_ENDLESS, output_type=dtype).map(lambda index: first + index * step)

    @classmethod
    def random(
        cls, seed: Any = None, rerandomize_each_iteration: Any = None, name: Name = None
    ) -> Dataset:
        """Random 32-bit numbers without end, as int64."""
        inputs, differ = (*seeds(seed), raw.DummySeedGenerator()), bool(rerandomize_each_iteration)
        return cls._made_by(raw.RandomDatasetV2, _INT64, *inputs, rerandomize_each_iteration=differ)

    @classmethod
    def list_files(
        cls, file_pattern: Any, shuffle: Any = None, seed: Any = None, name: Name = None
    ) -> Dataset:
        """The paths that match one or more patterns, by default in random order."""
        return _recipes.list_files(cls, file_pattern, shuffle is None or shuffle, seed)

    @classmethod
    def zip(cls, *args: Any, datasets: Any = None, name: Name = None) -> Dataset:
        """Elements nested as the datasets are, up to the end of the shortest."""
        if bool(args) == (datasets is not None):
            raise TypeError("Pass the datasets either as arguments or as `datasets`.")
        datasets = datasets if not args else args[0] if len(args) == 1 else args
        flat: list[Any] = []
        _structure.map_leaves(flat.append, datasets)
        check_datasets(flat, "Each input of zip, which takes tuples and dicts but no lists,")
        spec = nest.map_structure(lambda each: each.element_spec, datasets)
        return cls._made_by(raw.ZipDataset, spec, flat)

    @classmethod
    def choose_from_datasets(
        cls, datasets: Any, choice_dataset: Any, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """For each index in `choice_dataset`, the next element of that dataset."""
        if not datasets:
            raise ValueError("Invalid `datasets`: there must be at least one.")
        check_datasets([*datasets, choice_dataset], "Each input")
        if not _INT64.is_compatible_with(choice_dataset.element_spec):
            raise TypeError(f"Choices must be int64 scalars, got {choice_dataset.element_spec}.")
        common = functools.partial(_structure.common_spec, what="The datasets")
        spec = functools.reduce(common, [each.element_spec for each in datasets])
        op, inputs = raw.DirectedInterleaveDataset, (choice_dataset, list(datasets))
        return cls._made_by(op, spec, *inputs, stop_on_empty_dataset=stop_on_empty_dataset)

    @classmethod
    def sample_from_datasets(
        cls, datasets: Any, weights: Any = None, seed: Any = None,
        stop_on_empty_dataset: bool = False, rerandomize_each_iteration: Any = None,
    ) -> Dataset:  # fmt: skip
        """Elements of datasets that are chosen at random, in proportion to `weights`."""
        random = functools.partial(cls.random, seed, rerandomize_each_iteration)
        return _recipes.sample(cls, list(datasets), weights, random, stop_on_empty_dataset)

    @classmethod
    def load(
        cls, path: Any, element_spec: Any = None, compression: Name = None, reader_func: Any = None,
        wait: bool = False,
    ) -> Dataset:  # fmt: skip
        """The dataset that `save` wrote."""
        from headrace.data._saving import load

        return load(cls, path, element_spec, reader_func, wait)

    def save(
        self, path: Any, compression: Name = None, shard_func: Any = None,
        checkpoint_args: Any = None,
    ) -> None:  # fmt: skip
        """Write all elements to a folder, in a format that only headrace reads."""
        from headrace.data._saving import save

        save(self, path, compression, shard_func, checkpoint_args)

    def snapshot(
        self, path: Any, compression: Name = "AUTO", reader_func: Any = None,
        shard_func: Any = None, name: Name = None,
    ) -> Dataset:  # fmt: skip
        """Keep the first complete pass in a folder, for all later runs of an equal dataset.

        `compression` and `shard_func` are hints: there is one plain shard.
        """
        from headrace.data._saving import snapshot

        return snapshot(self, path, reader_func)

    def fingerprint(self) -> Tensor:
        """A number that is the same for datasets that are made the same way."""
        return raw.DatasetFingerprint(self._variant_tensor)

    def apply(self, transformation_func: Any) -> Dataset:
        """`transformation_func(self)`."""
        result = transformation_func(self)
        check_datasets([result], "The result of `transformation_func`")
        return result

    def with_options(self, options: Any, name: Name = None) -> Dataset:
        """The same elements, with these options added."""
        result = copy.copy(self)
        result._options, result._label = self.options().merge(options), "_OptionsDataset"
        return result

    def _mapped(self, traced: Traced, spec: Any, width: Any = None) -> Dataset:
        op, more = (
            (raw.MapDataset, ()) if width is None else (raw.ParallelMapDatasetV2, [int64(width)])
        )
        shapes = [tensor.shape for tensor in traced.function.outputs]
        attrs = {"f": traced.function, "preserve_cardinality": True, "output_shapes": shapes}
        return self._then(op, traced.captured, *more, spec=spec, **attrs)

    def map(
        self, map_func: Any, num_parallel_calls: Any = None, deterministic: Any = None,
        synchronous: Any = None, use_unbounded_threadpool: bool = False, name: Name = None,
    ) -> Dataset:  # fmt: skip
        """The result of a function for each element. It is traced once, as by `tf.function`."""
        traced = Traced(map_func, self.element_spec)
        return self._mapped(traced, traced.spec, num_parallel_calls)

    def filter(self, predicate: Any, name: Name = None) -> Dataset:
        """The elements for which a function is true."""
        test = _predicate(predicate, self.element_spec)
        return self._then(raw.FilterDataset, test.captured, predicate=test.function)

    def take_while(self, predicate: Any, name: Name = None) -> Dataset:
        """The elements before the first for which a function is false."""
        test = _predicate(predicate, self.element_spec)
        return self._then(raw.TakeWhileDataset, test.captured, predicate=test.function)

    def flat_map(self, map_func: Any, name: Name = None) -> Dataset:
        """The elements of the dataset that a function makes of each element, one after another."""
        traced = _of_datasets(map_func, self.element_spec)
        spec = traced.spec.element_spec
        return self._then(raw.FlatMapDataset, traced.captured, spec=spec, f=traced.function)

    def interleave(
        self, map_func: Any, cycle_length: Any = None, block_length: Any = None,
        num_parallel_calls: Any = None, deterministic: Any = None, name: Name = None,
    ) -> Dataset:  # fmt: skip
        """Like `flat_map`, taking `block_length` elements in turn from `cycle_length` datasets."""
        traced, op = _of_datasets(map_func, self.element_spec), raw.InterleaveDataset
        numbers = [AUTOTUNE if cycle_length is None else cycle_length]
        numbers.append(1 if block_length is None else block_length)
        if num_parallel_calls is not None:
            op = raw.ParallelInterleaveDatasetV4
            numbers += [AUTOTUNE, AUTOTUNE, num_parallel_calls]
        inputs = traced.captured, *map(int64, numbers)
        return self._then(op, *inputs, spec=traced.spec.element_spec, f=traced.function)

    def scan(self, initial_state: Any, scan_func: Any, name: Name = None) -> Dataset:
        """The outputs of `state, output = scan_func(state, element)`."""

        def next_state(spec: Any) -> Any:
            if not isinstance(spec, tuple) or len(spec) != 2:
                raise TypeError(f"`scan_func` must return a state and an output, got {spec}.")
            return spec[0]

        initial = _structure.normalize(initial_state)
        step, spec = _structure.trace_with_state(
            scan_func, _structure.spec_of(initial), self.element_spec, next_state
        )
        inputs = _structure.to_tensors(spec, initial), step.captured
        attrs = {"f": step.function, "preserve_cardinality": True}
        return self._then(raw.ScanDataset, *inputs, spec=step.spec[1], **attrs)

    def concatenate(self, dataset: Any, name: Name = None) -> Dataset:
        """These elements, then those of another dataset."""
        check_datasets([dataset], "`dataset`")
        spec = _structure.common_spec(self.element_spec, dataset.element_spec, "The datasets")
        return self._then(raw.ConcatenateDataset, dataset, spec=spec)

    def enumerate(self, start: Any = 0, name: Name = None) -> Dataset:
        """Pairs of a count and an element."""
        return self.zip(self.range(start, _ENDLESS), self)

    def repeat(self, count: Any = None, name: Name = None) -> Dataset:
        """The elements `count` times over, or without end."""
        return self._then(raw.RepeatDataset, int64(-1 if count is None else count))

    def take(self, count: Any, name: Name = None) -> Dataset:
        """The first `count` elements, or all for -1."""
        return self._then(raw.TakeDataset, int64(count))

    def skip(self, count: Any, name: Name = None) -> Dataset:
        """All but the first `count` elements, or none for -1."""
        return self._then(raw.SkipDataset, int64(count))

    def shard(self, num_shards: Any, index: Any, name: Name = None) -> Dataset:
        """Every `num_shards`-th element, from `index` on."""
        return self._then(raw.ShardDataset, int64(num_shards), int64(index))

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: Any = True,
        name: Name = None,
    ) -> Dataset:  # fmt: skip
        """The elements in random order, each drawn from the next `buffer_size`."""
        differ = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        inputs = int64(buffer_size), *seeds(seed)
        return self._then(raw.ShuffleDataset, *inputs, reshuffle_each_iteration=differ)

    def cache(self, filename: Any = "", name: Name = None) -> Dataset:
        """Keep the elements of the first complete pass, in memory or in a file."""
        return self._then(raw.CacheDataset, _recipes.paths(filename))

    def prefetch(self, buffer_size: Any, name: Name = None) -> Dataset:
        """Compute up to `buffer_size` elements before they are asked for."""
        return self._then(
            raw.PrefetchDataset, int64(AUTOTUNE if buffer_size is None else buffer_size)
        )

    def unique(self, name: Name = None) -> Dataset:
        """The elements without their repetitions."""
        spec = self.element_spec
        if not isinstance(spec, TensorSpec) or spec.dtype not in {*dtypes.INDICES, dtypes.string}:
            raise TypeError(f"unique() needs one int32, int64 or string tensor, got {spec}.")
        return self._then(raw.UniqueDataset)

    def ignore_errors(self, log_warning: bool = False, name: Name = None) -> Dataset:
        """The elements that can be computed without an error."""
        return self._then(raw.IgnoreErrorsDataset, log_warning=log_warning)

    def batch(
        self, batch_size: Any, drop_remainder: Any = False, num_parallel_calls: Any = None,
        deterministic: Any = None, name: Name = None,
    ) -> Dataset:  # fmt: skip
        """Runs of `batch_size` elements, stacked along a new first axis."""
        return self._batched(raw.BatchDatasetV2, self.element_spec, batch_size, drop_remainder)

    def _batched(self, op: Any, row_spec: Any, size: Any, drop: Any, *more: Any) -> Dataset:
        size = int64(size)
        spec = _structure.batched(row_spec, _static_size(size, drop))
        result = self._then(op, size, *more, drop, spec=spec)
        result._last_batch_size = result._batch_size = size  # Keras looks for the second.
        return result

    def padded_batch(
        self, batch_size: Any, padded_shapes: Any = None, padding_values: Any = None,
        drop_remainder: Any = False, name: Name = None,
    ) -> Dataset:  # fmt: skip
        """Like `batch`, padding each axis to a given size, or for None to the batch's largest."""
        spec, *more = _recipes.padding(self.element_spec, padded_shapes, padding_values)
        return self._batched(raw.PaddedBatchDatasetV2, spec, batch_size, drop_remainder, *more)

    def ragged_batch(
        self, batch_size: Any, drop_remainder: Any = False, row_splits_dtype: Any = dtypes.int64,
        name: Name = None,
    ) -> Dataset:  # fmt: skip
        """Like `batch`, making ragged tensors of the components whose shapes vary."""
        return _recipes.as_ragged_rows(self, row_splits_dtype).batch(batch_size, drop_remainder)

    def sparse_batch(self, batch_size: Any, row_shape: Any, name: Name = None) -> Dataset:
        """Like `batch`, making a sparse tensor whose rows have the shape `row_shape`."""
        return _recipes.sparse_batch(self, batch_size, row_shape)

    def _with_rows_apart(self) -> Dataset:
        """The same elements, in tensors whose rows carry their rows."""
        if all(isinstance(spec, TensorSpec) for spec in nest.flatten(self.element_spec)):
            return self
        same = Traced(lambda x: x, (self.element_spec,), batched=True)
        return self._mapped(same, self.element_spec)

    def unbatch(self, name: Name = None) -> Dataset:
        """The rows of each element."""
        spec = _structure.unbatched(self.element_spec)
        return self._with_rows_apart()._then(raw.UnbatchDataset, spec=spec)

    def rebatch(self, batch_size: Any, drop_remainder: Any = False, name: Name = None) -> Dataset:
        """The same rows in batches of another size, or of each of several sizes in turn."""
        sizes, rows = int64(batch_size), _structure.unbatched(self.element_spec)
        known = static_value(sizes)
        size = int(known.flat[0]) if known is not None and len(np.unique(known)) == 1 else None
        before = {getattr(s, "shape", [None])[0] for s in nest.flatten(self.element_spec)}
        is_even = size and all(count is not None and count % size == 0 for count in before)
        spec = _structure.batched(rows, size if is_even or drop_remainder is True else None)
        result = self._with_rows_apart()._then(
            raw.RebatchDatasetV2, sizes, drop_remainder, spec=spec
        )
        result._last_batch_size = None if size is None else int64(size)
        return result

    def window(
        self, size: Any, shift: Any = None, stride: Any = 1, drop_remainder: Any = False,
        name: Name = None,
    ) -> Dataset:  # fmt: skip
        """Every `shift` elements, a dataset per component of `size` elements `stride` apart."""
        if any(len(_structure.flat_specs(s)) != 1 for s in nest.flatten(self.element_spec)):
            raise TypeError(f"window() cannot split elements of type {self.element_spec}.")
        numbers = map(int64, (size, size if shift is None else shift, stride))
        spec = nest.map_structure(DatasetSpec, self.element_spec)
        return self._then(raw.WindowDataset, *numbers, drop_remainder, spec=spec)

    def group_by_window(
        self, key_func: Any, reduce_func: Any, window_size: Any = None,
        window_size_func: Any = None, name: Name = None,
    ) -> Dataset:  # fmt: skip
        """The elements of `reduce_func(key, window)` for each window of elements with one key."""
        if (window_size is None) == (window_size_func is None):
            raise ValueError("Pass exactly one of `window_size` and `window_size_func`.")
        size_of = window_size_func or (lambda key: int64(window_size))
        traced = {
            "key_func": int64_function(key_func, self.element_spec, "key_func"),
            "reduce_func": _of_datasets(reduce_func, (_INT64, self._type_spec)),
            "window_size_func": int64_function(size_of, _INT64, "window_size_func"),
        }
        return self._calling(
            raw.GroupByWindowDataset, traced["reduce_func"].spec.element_spec, traced
        )

    def _calling(self, op: Any, spec: Any, traced: dict[str, Traced]) -> Dataset:
        functions = {role: each.function for role, each in traced.items()}
        return self._then(op, *[each.captured for each in traced.values()], spec=spec, **functions)

    def bucket_by_sequence_length(
        self, element_length_func: Any, bucket_boundaries: Any, bucket_batch_sizes: Any,
        padded_shapes: Any = None, padding_values: Any = None, pad_to_bucket_boundary: bool = False,
        no_padding: bool = False, drop_remainder: Any = False, name: Name = None,
    ) -> Dataset:  # fmt: skip
        """Padded batches of elements of similar length."""
        buckets = element_length_func, bucket_boundaries, bucket_batch_sizes
        padding = padded_shapes, padding_values, pad_to_bucket_boundary, no_padding
        return _recipes.bucketed(self, *buckets, *padding, drop_remainder)

    def rejection_resample(
        self, class_func: Any, target_dist: Any, initial_dist: Any = None, seed: Any = None,
        name: Name = None,
    ) -> Dataset:  # fmt: skip
        """Pairs of a class and an element, some dropped so that classes follow `target_dist`."""
        return _recipes.resampled(self, class_func, target_dist, initial_dist, seed)
