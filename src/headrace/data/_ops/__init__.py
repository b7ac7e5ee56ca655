"""The dataset ops. A dataset's variant tensor holds a `Source`, which streams arrays."""

from headrace.data._ops import (
    batching as batching,
    combining as combining,
    epochs as epochs,
    files as files,
    grouping as grouping,
    iterators as iterators,
    mapping as mapping,
    selecting as selecting,
    shuffling as shuffling,
    sources as sources,
)
