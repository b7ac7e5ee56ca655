"""Iterators whose position lives in a Session."""

from __future__ import annotations

from typing import Any

from headrace._engine.core import dtypes, nest
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.function import FuncGraph, Function
from headrace._engine.core.lookup import raw
from headrace._engine.core.replay import replay
from headrace._engine.core.sparse_tensor import SparseTensor, SparseTensorSpec
from headrace._engine.core.state import executing_eagerly, inside_function
from headrace._engine.core.tensor import Tensor, TensorSpec
from headrace.data import _structure
from headrace.data._iterator import HandleIterator
from headrace.data._recipes import spec_from_types

__all__ = [
    "Iterator", "get_output_classes", "get_output_shapes", "get_output_types",
    "make_initializable_iterator", "make_one_shot_iterator",
]  # fmt: skip


def _legacy(holder: Any, field: str) -> Any:
    def part(spec: Any) -> Any:
        return getattr(spec, field) if isinstance(spec, (TensorSpec, SparseTensorSpec)) else spec

    return nest.map_structure(part, holder.element_spec)


def get_output_types(dataset_or_iterator: Any) -> Any:
    """The dtype of each component of an element."""
    return _legacy(dataset_or_iterator, "dtype")


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    """The static shape of each component of an element."""
    return _legacy(dataset_or_iterator, "shape")


def get_output_classes(dataset_or_iterator: Any) -> Any:
    """The class of each component of an element."""
    return _legacy(dataset_or_iterator, "value_type")


def _spec(types: Any, shapes: Any, classes: Any) -> Any:
    if classes is None:
        return spec_from_types(types, shapes)

    def leaf(dtype: Any, shape: Any, cls: Any) -> Any:
        if cls is SparseTensor:
            return SparseTensorSpec(shape, dtype)
        return TensorSpec(shape, dtype) if isinstance(cls, type) else cls

    shapes = nest.map_structure(lambda _: None, types) if shapes is None else shapes
    return nest.map_structure_up_to(types, leaf, types, shapes, classes)


class Iterator(HandleIterator):
    """A position in a dataset, of which each Session has its own."""

    output_types = property(get_output_types)
    output_shapes = property(get_output_shapes)
    output_classes = property(get_output_classes)

    def __init__(
        self, iterator_resource: Tensor, initializer: Any, output_types: Any, output_shapes: Any,
        output_classes: Any,
    ) -> None:  # fmt: skip
        self._iterator_resource, self._initializer = iterator_resource, initializer
        self.element_spec = _spec(output_types, output_shapes, output_classes)

    @staticmethod
    def from_structure(
        output_types: Any, output_shapes: Any = None, shared_name: str | None = None,
        output_classes: Any = None,
    ) -> Iterator:  # fmt: skip
        """An iterator that `make_initializer` can point at any dataset with such elements."""
        types = output_types, output_shapes, output_classes
        attrs = _structure.flat_attrs(_spec(*types))
        resource = raw.IteratorV2(shared_name=shared_name or "", container="", **attrs)
        return Iterator(resource, None, *types)

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        """The iterator whose `string_handle()` is the value of a tensor."""
        types = output_types, output_shapes, output_classes
        handle = convert_to_tensor(string_handle, dtypes.string)
        resource = raw.IteratorFromStringHandleV2(handle, **_structure.flat_attrs(_spec(*types)))
        return Iterator(resource, None, *types)

    @property
    def initializer(self) -> Any:
        """The op that puts this iterator at the start of its dataset."""
        if self._initializer is None:
            raise ValueError("The iterator does not have an initializer. Use make_initializer.")
        return self._initializer

    def make_initializer(self, dataset: Any, name: str | None = None) -> Any:
        """An op that puts this iterator at the start of a dataset."""
        nest.assert_same_structure(self.element_spec, dataset.element_spec)
        pairs = zip(*map(nest.flatten, (self.element_spec, dataset.element_spec)), strict=True)
        if not all(own.is_compatible_with(other) for own, other in pairs):
            raise TypeError(
                f"The iterator gives {self.element_spec}, but the dataset {dataset.element_spec}."
            )
        resources = dataset._variant_tensor, self._iterator_resource
        return raw.MakeIterator(*resources, name=name or "make_initializer")

    def string_handle(self, name: str | None = None) -> Tensor:
        """A string that stands for this iterator, to feed to `from_string_handle`."""
        return raw.IteratorToStringHandle(self._iterator_resource, name=name)


def _types_of(dataset: Any) -> tuple[Any, Any, Any]:
    return get_output_types(dataset), get_output_shapes(dataset), get_output_classes(dataset)


def make_initializable_iterator(dataset: Any, shared_name: str | None = None) -> Iterator:
    """An iterator that starts, and starts again, when its `initializer` is run."""
    if executing_eagerly():
        raise RuntimeError("This iterator needs a graph. In eager mode, loop over the dataset.")
    types, shapes, classes = _types_of(dataset)
    iterator = Iterator.from_structure(types, shapes, shared_name, classes)
    iterator._initializer = iterator.make_initializer(dataset, "MakeIterator")
    return iterator


def make_one_shot_iterator(dataset: Any) -> Any:
    """An iterator that needs no initializer, and makes one pass."""
    if executing_eagerly() or inside_function():
        return iter(dataset)
    variant = dataset._variant_tensor
    recipe = Function("dataset", variant.graph, [], [variant])
    for node in recipe.nodes:
        if node.type == "Placeholder":
            raise ValueError(
                f"A one-shot iterator cannot depend on the placeholder {node.name!r}. Use "
                "make_initializable_iterator, and feed it when running the initializer."
            )
    graph = FuncGraph("_make_dataset")
    with graph.as_default():
        factory = graph.finish(replay(recipe, []))
    attrs = _structure.flat_attrs(dataset.element_spec)
    return Iterator(
        raw.OneShotIterator(dataset_factory=factory, **attrs), None, *_types_of(dataset)
    )
