"""`tf.train.Checkpoint`."""

from __future__ import annotations

import dataclasses
import inspect
import os
import weakref
from typing import Any

from headrace._engine.backends.session import get_default_session
from headrace._engine.core import dtypes
from headrace._engine.core.graph import Operation
from headrace._engine.core.lookup import raw
from headrace._engine.core.resource_variable import ResourceVariable
from headrace._engine.core.scopes import init_scope, name_scope
from headrace._engine.core.state import executing_eagerly, inside_function
from headrace._engine.core.tensor import EagerTensor, SymbolicTensor
from headrace._engine.core.trackable import Trackable
from headrace._engine.formats.checkpoints.directory import update_checkpoint_state
from headrace._engine.formats.checkpoints.object_graph import Restoration, has_state, saved_tensors
from headrace._engine.formats.saved_model.directory import current_folder, variables_prefix
from headrace._engine.tracking.autotrackable import AutoTrackable, NoDependency
from headrace._engine.tracking.containers import children_of, is_tracked
from headrace._engine.tracking.view import ObjectGraph

__all__ = ["Checkpoint", "CheckpointOptions"]


@dataclasses.dataclass
class CheckpointOptions:
    """Hints about where and when files are written. Saving is always local and synchronous."""

    experimental_io_device: str | None = None
    experimental_enable_async_checkpoint: bool = False
    experimental_write_callbacks: Any = (
        None  # Called after a save, with its prefix if they take it.
    )
    enable_async: bool = False
    experimental_skip_slot_variables: bool = False
    experimental_sharding_callback: Any = None

    def __post_init__(self) -> None:
        if self.experimental_skip_slot_variables:
            raise NotImplementedError("experimental_skip_slot_variables is not supported.")


def _text(path: Any) -> str:
    return os.fsdecode(path.numpy() if isinstance(path, EagerTensor) else path)


def _run(nodes: Any, session: Any) -> Any:
    session = session or get_default_session()
    if session is None:
        raise RuntimeError("In a graph, saving and restoring need a default Session, or session=.")
    return session.run(nodes)


class RestoreStatus:
    """What a restore has matched so far. Objects attached later still get their values."""

    def __init__(self, restoration: Restoration | None, root: Any) -> None:
        self._restoration, self._root = restoration, root

    def _checked(self) -> Restoration:
        if self._restoration is None:
            raise AssertionError(
                "No checkpoint specified (save_path=None); nothing is being restored."
            )
        return self._restoration

    def _unrestored(self) -> dict[str, Any]:
        view, done = (
            ObjectGraph(self._root),
            self._restoration.restored if self._restoration else {},
        )
        pairs = zip(view.paths, view.nodes, strict=True)
        return {path: node for path, node in pairs if has_state(node) and id(node) not in done}

    def assert_existing_objects_matched(self) -> RestoreStatus:
        """Raise AssertionError if an object that exists now got no value."""
        prefix = self._checked().reader.prefix
        missing = [path for path in self._unrestored() if path != "save_counter"]
        if missing:
            raise AssertionError(f"{prefix} has no values for these objects: {missing}.")
        return self

    def assert_consumed(self) -> RestoreStatus:
        """Also raise AssertionError if a value in the checkpoint found no object."""
        restoration = self.assert_existing_objects_matched()._checked()
        unused = sorted(restoration.reader.shapes.keys() - restoration.used_keys)
        unused = [key for key in unused if not key.endswith("OBJECT_CONFIG_JSON")]
        if unused and restoration.nodes is not None:
            raise AssertionError(f"Unresolved values in {restoration.reader.prefix}: {unused}.")
        return self

    def assert_nontrivial_match(self) -> RestoreStatus:
        """Raise AssertionError if nothing but the root matched."""
        restoration = self._checked()
        counter = children_of(self._root).get("save_counter")
        matched = [node for node in restoration.matched.values() if node is not counter]
        if len(matched) <= 1 and not restoration.restored.keys() - {id(counter)}:
            raise AssertionError(
                f"Nothing except the root object matched {restoration.reader.prefix}."
            )
        return self

    def expect_partial(self) -> RestoreStatus:
        """Say that some values may stay unused. headrace prints no warning about them anyway."""
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """In a graph, assign the restored values in a Session."""
        updates = self._checked().graph_updates
        if not executing_eagerly():
            _run([update for update in updates if update is not None], session)

    def initialize_or_restore(self, session: Any = None) -> None:
        """In a graph, restore what the checkpoint has and initialize the other variables."""
        if not executing_eagerly():
            nodes = [getattr(node, "initializer", None) for node in self._unrestored().values()]
            _run([node for node in nodes if isinstance(node, Operation)], session)
            if self._restoration is not None:
                self.run_restore_ops(session)


class Checkpoint(AutoTrackable):
    """Saves and restores all variables that its keyword arguments, or `root`, lead to."""

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        root = root() if isinstance(root, weakref.ref) else root
        for name, value in kwargs.items():
            if not is_tracked(value) and not isinstance(value, tuple):
                raise ValueError(
                    f"`Checkpoint` was expecting {name} to be a trackable object, such as a "
                    f"tf.Variable, a tf.Module or a list of them, got {value!r}."
                )
            if root is not None and children_of(root).get(name, value) is not value:
                raise ValueError(
                    f"Cannot create a Checkpoint with keyword argument {name}: root has another."
                )
            setattr(self, name, value)
        if root is not None:
            if not is_tracked(root):
                raise ValueError(
                    f"`Checkpoint` was expecting root to be a trackable object, got {root!r}."
                )
            self.root = NoDependency(root)

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        own = super()._trackable_children(save_type, **kwargs)
        root = vars(self).get("root")
        if root is None or "root" in own:
            return own
        return (
            children_of(root, save_type, **kwargs)
            | own
            | ({"root": root} if has_state(root) else {})
        )

    def _await(self, key: Any, restore: Any) -> None:
        super()._await(key, restore)
        root = vars(self).get("root")
        if isinstance(root, Trackable):
            root._await(key, restore)

    @property
    def save_counter(self) -> Any:
        """The variable that numbers the checkpoints of `save`."""
        counter = self._lookup_dependency("save_counter")
        if counter is None:
            with init_scope(), name_scope(""):
                counter = ResourceVariable(0, False, name="save_counter", dtype=dtypes.int64)
            self._track_trackable(counter, "save_counter")
        return counter

    def write(self, file_prefix: Any, options: Any = None, *, session: Any = None) -> Any:
        """Write a checkpoint at exactly this prefix, and return the prefix."""
        if hasattr(options, "run"):  # TensorFlow 1 passes the Session second.
            options, session = None, options
        prefix = file_prefix if isinstance(file_prefix, SymbolicTensor) else _text(file_prefix)
        tensors = saved_tensors(ObjectGraph(self))
        node = raw.SaveV2(prefix, list(tensors), [""] * len(tensors), list(tensors.values()))
        if node is not None and not inside_function():
            _run(node, session)
        for callback in getattr(options, "experimental_write_callbacks", None) or ():
            callback(*[prefix][: len(inspect.signature(callback).parameters)])
        return prefix

    def _count_save(self, session: Any = None) -> int:
        counter = self.save_counter
        if executing_eagerly():
            return int(counter.assign_add(1))
        if inside_function():
            raise NotImplementedError(
                "Inside a tf.function use write(), which does not number files."
            )
        if not _run(counter.is_initialized(), session):
            _run(counter.initializer, session)
        return int(_run(counter.assign_add(1), session))

    def save(self, file_prefix: Any, options: Any = None, session: Any = None) -> str:
        """Write the next numbered checkpoint, list it as the latest, and return its prefix."""
        if hasattr(options, "run"):  # TensorFlow 1 passes the Session second.
            options, session = None, options
        prefix = f"{_text(file_prefix)}-{self._count_save(session)}"
        self.write(prefix, options, session=session)
        update_checkpoint_state(os.path.dirname(prefix), prefix, relative=True)
        return prefix

    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> RestoreStatus:
        """Restore from a prefix or a SavedModel's folder. None restores nothing."""
        if save_path is None:
            return RestoreStatus(None, self)
        prefix = _text(save_path)
        in_saved_model = variables_prefix(current_folder(prefix))
        restoration = Restoration(
            in_saved_model if os.path.exists(f"{in_saved_model}.index") else prefix
        )
        restoration.restore(self)
        return RestoreStatus(restoration, self)

    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> RestoreStatus:
        """Like `read`, and `save` goes on from the restored checkpoint's number."""
        status = self.read(save_path, options)
        if save_path is not None:
            _ = self.save_counter
        return status

    def sync(self) -> None:
        """Wait for pending writes. There are none, since `write` returns when it is done."""
