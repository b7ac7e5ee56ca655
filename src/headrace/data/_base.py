"""What every dataset has: a variant tensor, a type, and ways to read it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._engine.core import dtypes, nest
from headrace._engine.core.composite import CompositeTensor, TypeSpec
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import TensorShape, as_shape
from headrace._engine.core.state import executing_eagerly, inside_function, settings
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace._engine.ops._seeds import get_seed
from headrace.data import _structure
from headrace.data._iterator import Iterator, NumpyIterator
from headrace.data._ops.source import INFINITE


def int64(value: Any) -> Tensor:
    """An integer argument as an op takes it."""
    tensor = convert_to_tensor(value, dtype_hint=dtypes.int64)
    if not tensor.dtype.is_integer:
        raise TypeError(f"Expected an integer, got {value!r}.")
    return tensor if tensor.dtype is dtypes.int64 else raw.Cast(tensor, DstT=dtypes.int64)


def seeds(seed: Any) -> list[Tensor]:
    """The two seeds of a new random dataset. Two zeros let it seed itself."""
    return [int64(0 if each is None else each) for each in get_seed(seed)]


class DatasetV2(CompositeTensor):
    """Keras recognises a dataset by this name and module among its base classes."""

    __module__ = "headrace._alias.tensorflow.python.data"


class DatasetBase(DatasetV2):
    """A sequence of elements, without the methods that make other datasets."""

    _variant_tensor: Tensor
    element_spec: Any
    _is_v1 = False
    _label = ""
    _options: Any = None
    _sources: tuple[Any, ...] = ()
    _recipe: Any = None  # The op type, inputs and attributes, so that a rewrite can remake it.
    _last_batch_size: Any = None  # Of the last `batch` on the way to this dataset.

    @classmethod
    def _of(cls, variant: Tensor, spec: Any, label: str = "_VariantDataset") -> Any:
        from headrace.data._dataset import Dataset as family

        if cls._is_v1 or not settings.tf2:
            from headrace.compat.v1.data._dataset import Dataset as family  # type: ignore[assignment]
        dataset = object.__new__(family)
        dataset._variant_tensor, dataset.element_spec, dataset._label = variant, spec, label
        return dataset

    @classmethod
    def _made_by(cls, op: Any, spec: Any, *inputs: Any, **attrs: Any) -> Any:
        """The dataset that an op makes. Datasets among the inputs pass on their options."""
        sources = [x for x in nest.flatten(inputs) if isinstance(x, DatasetBase)]
        given = inputs
        if sources:
            inputs = nest.map_structure(lambda x: getattr(x, "_variant_tensor", x), inputs)
        typed = {k: v for k, v in _structure.flat_attrs(spec).items() if k in op.signature.attrs}
        label = "_" + op.name.lstrip("_").partition("Dataset")[0] + "Dataset"
        result = cls._of(op(*inputs, **typed | attrs), spec, label)
        result._sources, result._recipe = tuple(sources), (op.name, given, typed | attrs)
        for source in sources:
            result._last_batch_size = source._last_batch_size
            if source._options is not None:
                result._options = result.options().merge(source._options)
        return result

    def _then(self, op: Any, *inputs: Any, spec: Any = None, **attrs: Any) -> Any:
        return self._made_by(
            op, self.element_spec if spec is None else spec, self, *inputs, **attrs
        )

    def _become(self, other: DatasetBase) -> None:
        vars(self).update(vars(other), _label=type(self).__name__)

    def _inputs(self) -> list[Any]:
        return list(self._sources)

    def options(self) -> Any:
        """The options that were set on this dataset and on those that it reads."""
        from headrace.data._options import Options

        return Options() if self._options is None else Options().merge(self._options)

    def __iter__(self) -> Iterator:
        if not executing_eagerly() and not inside_function():
            raise RuntimeError(
                "`tf.data.Dataset` only supports Python-style iteration in eager mode or within "
                "tf.function. In a graph, use tf.compat.v1.data.make_one_shot_iterator."
            )
        return Iterator._over(self)

    def _traced_iterator(self) -> Callable[[], Any]:
        return iter(self)._traced_iterator()

    def as_numpy_iterator(self) -> NumpyIterator:
        """An iterator that gives NumPy arrays in place of tensors."""
        if not executing_eagerly():
            raise RuntimeError("`as_numpy_iterator()` is only supported in eager mode.")
        for spec in nest.flatten(self.element_spec):
            if isinstance(spec, DatasetSpec):
                raise TypeError(f"`as_numpy_iterator()` cannot convert elements of type {spec}.")
        return NumpyIterator(self)

    def cardinality(self) -> Tensor:
        """The number of elements, or INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        return raw.DatasetCardinality(self._variant_tensor)

    def __len__(self) -> int:
        if not executing_eagerly():
            raise TypeError("`len()` of a dataset needs eager mode. Use `cardinality()`.")
        count = int(self.cardinality())  # type: ignore[call-overload]
        if count < 0:
            raise TypeError(
                "The dataset is infinite."
                if count == INFINITE
                else "The dataset length is unknown."
            )
        return count

    def __bool__(self) -> bool:
        return True

    def get_single_element(self, name: str | None = None) -> Any:
        """The only element. InvalidArgumentError is raised if there is not exactly one."""
        attrs = _structure.flat_attrs(self.element_spec)
        tensors = raw.DatasetToSingleElement(self._variant_tensor, **attrs)
        return _structure.from_tensors(self.element_spec, tensors)

    def reduce(self, initial_state: Any, reduce_func: Any, name: str | None = None) -> Any:
        """The last state, where each is `reduce_func(state, element)`."""
        initial = _structure.normalize(initial_state)
        step, spec = _structure.trace_with_state(
            reduce_func, _structure.spec_of(initial), self.element_spec
        )
        inputs = self._variant_tensor, _structure.to_tensors(spec, initial), step.captured
        tensors = raw.ReduceDataset(*inputs, f=step.function, **_structure.flat_attrs(spec))
        return _structure.from_tensors(spec, tensors)

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)

    def __repr__(self) -> str:
        return f"<{self._label or type(self).__name__} element_spec={self.element_spec}>"


class _DatasetArray(CompositeTensor):
    """Several datasets in one tensor, as a batch of them or a list holds them."""

    def __init__(self, variant: Tensor, spec: DatasetSpec) -> None:
        self._variant_tensor, self._spec = variant, spec

    @property
    def _type_spec(self) -> DatasetSpec:
        return self._spec


class DatasetSpec(TypeSpec):
    """The static type of a dataset, or of an array of datasets."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.element_spec, self._dataset_shape = element_spec, as_shape(dataset_shape)

    @staticmethod
    def from_value(value: DatasetBase) -> DatasetSpec:
        """The type of a dataset."""
        return value._type_spec

    @property
    def value_type(self) -> type:
        """The Python class of the values."""
        from headrace.data._dataset import Dataset

        return Dataset

    def _serialize(self) -> tuple[Any, ...]:
        return self.element_spec, self._dataset_shape

    @property
    def _component_specs(self) -> TensorSpec:
        return TensorSpec(self._dataset_shape, dtypes.variant)

    def _to_components(self, value: Any) -> Tensor:
        return value._variant_tensor

    def _from_components(self, components: Any) -> Any:
        if self._dataset_shape.rank == 0:
            return DatasetBase._of(components, self.element_spec)
        return _DatasetArray(components, self)

    def _batch(self, batch_size: int | None) -> DatasetSpec:
        return DatasetSpec(self.element_spec, TensorShape([batch_size]) + self._dataset_shape)

    def _unbatch(self) -> DatasetSpec:
        if self._dataset_shape.rank == 0:
            raise ValueError("Slicing dataset elements is not supported for rank 0.")
        return DatasetSpec(self.element_spec, self._dataset_shape[1:])


def compute_batch_size(dataset: Any) -> Tensor:
    """The size of the last `batch` on the way to a dataset, or -1 if there is none."""
    return int64(-1) if dataset._last_batch_size is None else dataset._last_batch_size


def check_datasets(datasets: Sequence[Any], what: str) -> None:
    """Raise TypeError unless all are datasets."""
    for each in datasets:
        if not isinstance(each, DatasetBase):
            raise TypeError(f"{what} must be a tf.data.Dataset, got {type(each).__name__}.")
