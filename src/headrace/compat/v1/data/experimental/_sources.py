"""The sources of `tf.data.experimental` as TensorFlow 1 datasets."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace.compat.v1.data._dataset import Dataset
from headrace.data import experimental

__all__ = [
    "Counter", "CsvDataset", "RandomDataset", "SqlDataset", "choose_from_datasets",
    "make_batched_features_dataset", "make_csv_dataset", "sample_from_datasets",
]  # fmt: skip


def _as_v1(make: Callable[..., Any]) -> Callable[..., Dataset]:
    @functools.wraps(make)
    def source(*args: Any, **kwargs: Any) -> Dataset:
        dataset = object.__new__(Dataset)
        vars(dataset).update(vars(make(*args, **kwargs)))
        return dataset

    return source


class CsvDataset(experimental.CsvDataset, Dataset):
    """The rows of CSV files as tuples."""


class SqlDataset(experimental.SqlDataset, Dataset):
    """The rows that a query gives from an SQLite file."""


Counter, RandomDataset = Dataset.counter, Dataset.random
sample_from_datasets = Dataset.sample_from_datasets
choose_from_datasets = _as_v1(experimental.choose_from_datasets)
make_batched_features_dataset = _as_v1(experimental.make_batched_features_dataset)
make_csv_dataset = _as_v1(experimental.make_csv_dataset)
