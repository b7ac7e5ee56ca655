"""What a SavedModel must set up again when it is loaded: files and resources."""

from __future__ import annotations

import os
from typing import Any

from headrace._engine.core import dtypes
from headrace._engine.core.convert import convert_to_tensor
from headrace._engine.core.scopes import init_scope
from headrace._engine.core.tensor import Tensor
from headrace._engine.core.trackable import Trackable
from headrace._engine.tracking.autotrackable import AutoTrackable


class Asset(Trackable):
    """A file that is copied into a SavedModel. After loading, `asset_path` names the copy."""

    def __init__(self, path: Any) -> None:
        path = os.fspath(path) if isinstance(path, os.PathLike) else path
        with init_scope():
            self.asset_path = convert_to_tensor(path, dtypes.string, name="asset_path")

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self.asset_path


class TrackableResource(AutoTrackable):
    """An object with a resource, such as a table, that a SavedModel can create and fill again.

    A subclass defines `_create_resource`, and maybe `_initialize` and `_destroy_resource`. They
    are traced when it is saved.
    """

    _resource_handle: Tensor | None = None
    _resource_device = ""

    def __init__(self, device: str = "") -> None:
        self._resource_device = device

    def _create_resource(self) -> Any:
        """Make the resource, and return its handle."""
        raise NotImplementedError(f"{type(self).__name__} must define _create_resource.")

    def _initialize(self) -> Any:
        """Fill the resource behind `resource_handle`."""

    def _destroy_resource(self) -> Any:
        """Release what the resource holds."""

    @property
    def resource_handle(self) -> Any:
        """The resource's handle, which is created on first use."""
        if self._resource_handle is None:
            with init_scope():
                self._resource_handle = self._create_resource()
        return self._resource_handle
