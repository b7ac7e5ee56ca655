"""Tables with an `initializer` to run in a Session."""

from __future__ import annotations

from typing import Any

from headrace import lookup
from headrace._engine.core.lookup import raw
from headrace.lookup import (
    KeyValueTensorInitializer,
    TextFileIndex,
    TextFileInitializer,
    experimental,
)

__all__ = [
    "KeyValueTensorInitializer", "StaticHashTable", "StaticVocabularyTable", "TextFileIndex",
    "TextFileInitializer", "experimental",
]  # fmt: skip


class StaticHashTable(lookup.StaticHashTable):
    """A table that is filled when its `initializer` runs."""

    @property
    def initializer(self) -> Any:
        """The node that fills the table."""
        return self._init_op


class StaticVocabularyTable(lookup.StaticVocabularyTable):
    """A vocabulary that is filled when its `initializer` runs."""

    @property
    def initializer(self) -> Any:
        """The node that fills the table."""
        return raw.NoOp() if self._table is None else self._table._init_op
