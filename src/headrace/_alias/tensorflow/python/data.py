"""The dataset classes."""

from headrace.data._base import DatasetV2
from headrace.distribute._inputs import DistributedDataset

__all__ = ["DatasetV2", "DistributedDataset"]
