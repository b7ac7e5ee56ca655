"""The dataset ops. A dataset's variant tensor holds a `Source`, which streams arrays."""

from headrace.data._ops import batching as batching
from headrace.data._ops import combining as combining
from headrace.data._ops import files as files
from headrace.data._ops import grouping as grouping
from headrace.data._ops import iterators as iterators
from headrace.data._ops import mapping as mapping
from headrace.data._ops import selecting as selecting
from headrace.data._ops import shuffling as shuffling
from headrace.data._ops import sources as sources
