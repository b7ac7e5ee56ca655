"""Datasets with the methods that TensorFlow 2 removed."""

from __future__ import annotations

from typing import Any

from headrace.compat.v1.data import _iterator
from headrace.data import _dataset, _readers

__all__ = ["Dataset", "FixedLengthRecordDataset", "TFRecordDataset", "TextLineDataset"]


class Dataset(_dataset.Dataset):
    """A dataset that also makes iterators for a Session."""

    _is_v1 = True
    output_types = property(_iterator.get_output_types)
    output_shapes = property(_iterator.get_output_shapes)
    output_classes = property(_iterator.get_output_classes)
    make_one_shot_iterator = _iterator.make_one_shot_iterator
    make_initializable_iterator = _iterator.make_initializable_iterator
    map_with_legacy_function = _dataset.Dataset.map
    filter_with_legacy_function = _dataset.Dataset.filter

    @classmethod
    def from_sparse_tensor_slices(cls, sparse_tensor: Any) -> Any:
        """The indices, values and dense shape of each row of a sparse tensor."""
        return cls.from_tensor_slices(sparse_tensor).map(
            lambda row: (row.indices, row.values, row.dense_shape)
        )


class TFRecordDataset(_readers.TFRecordDataset, Dataset):
    """The records of TFRecord files."""


class TextLineDataset(_readers.TextLineDataset, Dataset):
    """The lines of text files."""


class FixedLengthRecordDataset(_readers.FixedLengthRecordDataset, Dataset):
    """The records of files in which all have one length."""
