"""`tf.train.experimental.PythonState`."""

from __future__ import annotations

import abc
from typing import Any

from headrace._engine.core.state import executing_eagerly
from headrace._engine.core.trackable import Trackable

__all__ = ["PythonState"]


class PythonState(Trackable, abc.ABC):
    """An object whose state a checkpoint holds as one string. Saving it needs eager execution."""

    @abc.abstractmethod
    def serialize(self) -> str | bytes:
        """The state."""

    @abc.abstractmethod
    def deserialize(self, string_value: bytes) -> None:
        """Take back what `serialize` gave."""

    def _serialize_to_tensors(self) -> dict[str, Any]:
        if not executing_eagerly():  # A graph would keep the state that it was built with.
            raise NotImplementedError(
                f"{type(self).__name__} is a PythonState, which only an eager checkpoint can hold."
            )
        return {"py_state": self.serialize()}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> None:
        self.deserialize(restored_tensors["py_state"].numpy())
