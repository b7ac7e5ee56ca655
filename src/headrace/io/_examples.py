"""Parsing Example and SequenceExample messages."""

from __future__ import annotations

from typing import Any

import numpy as np

import headrace as tf
from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor, is_tensor
from headrace._engine.core.lookup import raw
from headrace._engine.core.scopes import op_scope
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.sparse_tensor import SparseTensor
from headrace.io import _partitions
from headrace.io._features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)

__all__ = [
    "parse_example", "parse_sequence_example", "parse_single_example",
    "parse_single_sequence_example",
]  # fmt: skip


def _index_keys(feature: SparseFeature) -> list[str]:
    return [feature.index_key] if isinstance(feature.index_key, str) else list(feature.index_key)


class _Request:
    """The sparse, dense and ragged features that a parsing op must read for a description."""

    def __init__(self, features: Any, are_lists: bool = False) -> None:
        self.features, self.are_lists = dict(sorted((features or {}).items())), are_lists
        self.sparse: dict[str, Any] = {}
        self.dense: dict[str, Any] = {}
        self.ragged: dict[str, Any] = {}
        self.shapes: list[TensorShape] = []
        self.split_types: dict[str, Any] = {}
        self.defaults: list[Any] = []
        for key, feature in self.features.items():
            self._add(key, feature)
        keys = [*self.sparse, *self.dense, *self.ragged]
        if len(set(keys)) < len(keys):
            twice = sorted({key for key in keys if keys.count(key) > 1})
            raise ValueError(f"The features {twice} are asked for in two different forms.")

    def _want(self, group: dict[str, Any], key: str, dtype: Any) -> None:
        if dtype is None:
            raise ValueError(f"Missing type for feature {key!r}.")
        if group.setdefault(key, dtypes.as_dtype(dtype)) != dtype:
            raise ValueError(f"Conflicting types {group[key]} and {dtype} for feature {key!r}.")

    def _add(self, key: str, feature: Any) -> None:
        if isinstance(feature, VarLenFeature):
            self._want(self.sparse, key, feature.dtype)
        elif isinstance(feature, SparseFeature) and not self.are_lists:
            for index_key in _index_keys(feature):
                self._want(self.sparse, index_key, dtypes.int64)
            self._want(self.sparse, feature.value_key, feature.dtype)
        elif isinstance(feature, RaggedFeature):
            cuts = {each.key: dtypes.int64 for each in feature.partitions if hasattr(each, "key")}
            for name, dtype in {feature.value_key or key: feature.dtype, **cuts}.items():
                self._want(self.ragged, name, dtype)
                self._want(self.split_types, name, feature.row_splits_dtype)
        elif isinstance(feature, FixedLenSequenceFeature) or (
            isinstance(feature, FixedLenFeature) and not self.are_lists
        ):
            self._add_dense(key, feature)
        else:
            raise ValueError(f"Unsupported {type(feature).__name__} for {key!r}: {feature!r}.")

    def _add_dense(self, key: str, feature: Any) -> None:
        self._want(self.dense, key, feature.dtype)
        shape, default, dtype = TensorShape(feature.shape), feature.default_value, self.dense[key]
        if not shape.is_fully_defined():
            raise ValueError(
                f"The shape of feature {key!r} must be fully known, got {shape}. For any number "
                "of values, use FixedLenSequenceFeature or VarLenFeature."
            )
        if self.are_lists:
            if default is not None:
                raise ValueError(f"The feature list {key!r} cannot have a default_value.")
            default = bool(feature.allow_missing)
        elif isinstance(feature, FixedLenSequenceFeature):
            if not feature.allow_missing:
                raise ValueError(f"The FixedLenSequenceFeature {key!r} needs allow_missing=True.")
            shape = TensorShape([None]) + shape
            padding = ("" if dtype is dtypes.string else 0) if default is None else default
            default = tf.reshape(convert_to_tensor(padding, dtype), [])
        elif default is None:
            default = np.empty(0, dtype.numpy)
        elif not is_tensor(default):
            default = tf.reshape(convert_to_tensor(default, dtype), shape)
        self.shapes.append(shape)
        self.defaults.append(default if self.are_lists else convert_to_tensor(default, dtype))

    def keys(self) -> list[Any]:
        """The three vectors of keys."""
        return [np.array([*group], object) for group in (self.sparse, self.dense, self.ragged)]

    def attrs(self, prefix: str = "") -> dict[str, Any]:
        """The attributes that describe the features."""
        return {
            f"N{prefix}sparse" if prefix else "num_sparse": len(self.sparse),
            f"{prefix}sparse_types": [*self.sparse.values()],
            f"{prefix}dense_shapes": self.shapes,
            f"{prefix}ragged_value_types": [*self.ragged.values()],
            f"{prefix}ragged_split_types": [*self.split_types.values()],
        }

    def results(self, rank: int | None, sparse: Any, dense: Any, ragged: Any) -> dict[str, Any]:
        """The features, from the op's outputs of each kind."""
        found = dict(zip(self.sparse, map(SparseTensor, *sparse), strict=True))
        found.update(zip(self.dense, dense, strict=True))
        if self.ragged and rank is None:
            raise ValueError("To parse a RaggedFeature, the rank of `serialized` must be known.")
        for key, values, *splits in zip(self.ragged, *ragged, strict=True):
            for each in reversed(splits if rank else splits[1:]):
                values = tf.RaggedTensor.from_row_splits(values, each, validate=False)
            found[key] = values
        results = {}
        for key, feature in self.features.items():
            if isinstance(feature, SparseFeature):
                results[key] = _merged(feature, found)
            elif isinstance(feature, RaggedFeature):
                results[key] = _partitions.partitioned(
                    found[feature.value_key or key], feature, found
                )
            else:
                results[key] = found[key]
        return results


def _merged(feature: SparseFeature, found: dict[str, Any]) -> SparseTensor:
    values = found[feature.value_key]
    axes = [found[key].values[:, None] for key in _index_keys(feature)]
    size = tf.reshape(tf.cast(feature.size, dtypes.int64), [len(axes)])
    merged = SparseTensor(
        tf.concat([values.indices[:, :-1], *axes], 1),
        values.values,
        tf.concat([values.dense_shape[:-1], size], 0),
    )
    return merged if feature.already_sorted else tf.sparse.reorder(merged)


def _names(names: Any) -> Any:
    return np.empty(0, object) if names is None else names


def _one(serialized: Any) -> Any:
    serialized = convert_to_tensor(serialized, dtypes.string, name="serialized")
    if serialized.shape.rank:
        raise ValueError(
            f"Input serialized must be a scalar, got shape {serialized.shape}. To parse a batch, "
            "use parse_example or parse_sequence_example."
        )
    return serialized if serialized.shape.rank == 0 else tf.ensure_shape(serialized, [])


def parse_example(
    serialized: Any, features: Any, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """A tensor for each described feature, from a vector of serialized Examples or from one."""
    if not features:
        raise ValueError(f"Argument `features` cannot be None or empty, got {features!r}.")
    with op_scope(name, "ParseExample"):
        serialized, request = convert_to_tensor(serialized, name="serialized"), _Request(features)
        inputs = serialized, _names(example_names), *request.keys(), request.defaults
        outputs = raw.ParseExampleV2(*inputs, **request.attrs(), name=name)
        return request.results(serialized.shape.rank, outputs[:3], outputs[3], outputs[4:])


def parse_single_example(
    serialized: Any, features: Any, example_names: Any = None, name: str | None = None
) -> dict[str, Any]:
    """A tensor for each described feature of one serialized Example."""
    with op_scope(name, "ParseSingleExample"):
        return parse_example(_one(serialized), features, example_names, name)


def parse_sequence_example(
    serialized: Any, context_features: Any = None, sequence_features: Any = None,
    example_names: Any = None, name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:  # fmt: skip
    """The context, the feature lists and the lengths of the dense lists of SequenceExamples."""
    if not context_features and not sequence_features:
        raise ValueError("Give context_features, sequence_features or both.")
    with op_scope(name, "ParseSequenceExample"):
        serialized = convert_to_tensor(serialized, name="serialized")
        context, lists = _Request(context_features), _Request(sequence_features, are_lists=True)
        outputs = raw.ParseSequenceExampleV2(
            serialized,
            _names(example_names),
            *context.keys(),
            *lists.keys(),
            np.array(lists.defaults, bool),
            context.defaults,
            **context.attrs("context_"),
            **lists.attrs("feature_list_"),
            Nfeature_list_dense=len(lists.dense),
            feature_list_dense_types=[*lists.dense.values()],
            name=name,
        )
        rank = serialized.shape.rank
        return (
            context.results(rank, outputs[:3], outputs[3], outputs[4:6]),
            lists.results(rank, outputs[6:9], outputs[9], outputs[11:]),
            dict(zip(lists.dense, outputs[10], strict=True)),
        )


def parse_single_sequence_example(
    serialized: Any, context_features: Any = None, sequence_features: Any = None,
    example_name: Any = None, name: str | None = None,
) -> tuple[dict[str, Any], dict[str, Any]]:  # fmt: skip
    """The context and the feature lists of one serialized SequenceExample."""
    with op_scope(name, "ParseSingleSequenceExample"):
        features = context_features, sequence_features
        return parse_sequence_example(_one(serialized), *features, example_name, name)[:2]
