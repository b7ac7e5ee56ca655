"""Reads the MNIST files in a folder, and hands them out in batches. It downloads nothing."""

from __future__ import annotations

import gzip
import math
import os
from typing import Any, NamedTuple

import numpy as np

import headrace as tf

__all__ = ["DataSet", "Datasets", "read_data_sets"]

_UNSIGNED_BYTES = b"\0\0\x08"


class DataSet:
    """Images and their labels. With float32, pixels are scaled to [0, 1]."""

    def __init__(
        self, images: Any, labels: Any, *, dtype: Any = tf.float32, reshape: bool = True,
        seed: int | None = None,
    ) -> None:  # fmt: skip
        if tf.as_dtype(dtype) not in (tf.uint8, tf.float32):
            raise TypeError(f"Images can be uint8 or float32, not {dtype!r}.")
        if len(images) != len(labels):
            raise ValueError(f"There are {len(images)} images, but {len(labels)} labels.")
        if reshape:
            images = images.reshape(len(images), math.prod(images.shape[1:]))
        if tf.as_dtype(dtype) == tf.float32:
            images = images.astype(np.float32) * np.float32(1 / 255)
        self.images, self.labels, self.num_examples = images, labels, len(images)
        self.epochs_completed = self._position = 0
        self._random: Any = np.random if seed is None else np.random.RandomState(seed)

    def _shuffle(self) -> None:
        order = self._random.permutation(self.num_examples)
        self.images, self.labels = self.images[order], self.labels[order]

    def next_batch(self, batch_size: int, *, shuffle: bool = True) -> tuple[Any, Any]:
        """The next images and labels. A batch may span the end of an epoch."""
        if shuffle and not self._position and not self.epochs_completed:
            self._shuffle()
        start, self._position = self._position, self._position + batch_size
        images, labels = self.images[start : self._position], self.labels[start : self._position]
        if self._position <= self.num_examples:
            return images, labels
        self.epochs_completed += 1
        self._position = rest = batch_size - len(images)
        if shuffle:
            self._shuffle()
        return (
            np.concatenate([images, self.images[:rest]]),
            np.concatenate([labels, self.labels[:rest]]),
        )


class Datasets(NamedTuple):
    """The three parts of the data."""

    train: DataSet
    validation: DataSet
    test: DataSet


def _read_array(folder: Any, name: str, rank: int) -> np.ndarray:
    path = os.path.join(folder, f"{name}-idx{rank}-ubyte.gz")
    if not os.path.exists(path):
        raise FileNotFoundError(f"{path} is missing. headrace does not download the MNIST files.")
    with gzip.open(path) as file:
        data = file.read()
    start = 4 + 4 * rank
    if data[:4] != _UNSIGNED_BYTES + bytes([rank]) or len(data) < start:
        raise ValueError(f"{path} does not start like an MNIST file.")
    shape = np.frombuffer(data, ">u4", rank, 4).tolist()
    if len(data) - start != math.prod(shape):
        raise ValueError(f"{path} has {len(data) - start} values, but states the shape {shape}.")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def read_data_sets(
    train_dir: Any, fake_data: bool = False, one_hot: bool = False, dtype: Any = tf.float32,
    reshape: bool = True, validation_size: int = 5000, seed: int | None = None,
    source_url: str | None = None,
) -> Datasets:  # fmt: skip
    """The four `*-ubyte.gz` files of `train_dir`, which must be there, whatever `source_url` is."""
    if fake_data:
        raise NotImplementedError("read_data_sets cannot make fake data.")

    def read(part: str) -> tuple[Any, Any]:
        images = _read_array(train_dir, f"{part}-images", 3)[..., None]
        labels = _read_array(train_dir, f"{part}-labels", 1)
        return images, np.eye(10)[labels] if one_hot else labels

    (images, labels), size = read("train"), validation_size
    if not 0 <= size <= len(images):
        raise ValueError(f"validation_size must be between 0 and {len(images)}, got {size}.")
    parts = (images[size:], labels[size:]), (images[:size], labels[:size]), read("t10k")
    return Datasets(*(DataSet(*part, dtype=dtype, reshape=reshape, seed=seed) for part in parts))
