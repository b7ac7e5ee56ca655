"""Loads a SavedModel into a Session."""

from __future__ import annotations

from typing import Any

from headrace._engine.formats.saved_model.directory import (
    contains_saved_model as maybe_saved_model_directory,
)
from headrace._engine.formats.saved_model.loading import load as load_v2
from headrace._engine.formats.saved_model.loading_v1 import load_into_session

__all__ = ["load", "load_v2", "maybe_saved_model_directory"]


def load(
    sess: Any, tags: Any, export_dir: Any, import_scope: str | None = None, **saver_kwargs: Any
) -> Any:
    """Add the graph with these tags to the Session's, restore it, and return its MetaGraphDef.

    The keywords may be `clear_devices` and `input_map`.
    """
    return load_into_session(sess, tags, export_dir, import_scope, **saver_kwargs)
