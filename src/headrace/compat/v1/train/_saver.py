"""`Saver`: checkpoints whose keys are variables' names."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import Any

import headrace as tf
from headrace._engine.core.function import Function
from headrace._engine.core.graph import get_default_graph
from headrace._engine.core.lookup import raw
from headrace._engine.core.shape import TensorShape
from headrace._engine.core.static import static_value
from headrace._engine.core.trackable import VARIABLE_VALUE, Trackable
from headrace._engine.formats import protos
from headrace._engine.formats.checkpoints import directory
from headrace._engine.formats.checkpoints.directory import (
    remove_checkpoint,
    update_checkpoint_state,
)
from headrace._engine.formats.checkpoints.reader import (
    checkpoint_exists,
    get_checkpoint_mtimes,
    open_checkpoint,
)
from headrace._engine.formats.message_files import write_graph
from headrace.compat.v1._graphs import GraphKeys, get_collection, placeholder_with_default

__all__ = [
    "NewCheckpointReader", "Saver", "SaverDef", "checkpoint_exists", "get_checkpoint_mtimes",
    "init_from_checkpoint", "remove_checkpoint", "update_checkpoint_state", "write_graph",
]  # fmt: skip

SaverDef = protos.SaverDef
NewCheckpointReader = open_checkpoint


def _by_name(var_list: Any) -> dict[str, Any]:
    if isinstance(var_list, dict):
        return dict(sorted(var_list.items()))
    named: dict[str, Any] = {}
    for item in var_list:
        name = item.name.partition(":")[0] if getattr(item, "graph", None) is None else item.op.name
        if named.setdefault(name, item) is not item:
            raise ValueError(f"At least two variables have the same name: {name}.")
    return dict(sorted(named.items()))


def _tensors_of(owner: Any) -> dict[str, Any]:
    is_plain = not isinstance(owner, Trackable) or isinstance(owner, tf.Variable)
    return {VARIABLE_VALUE: owner} if is_plain else owner._serialize_to_tensors()


def _slice_spec(variable: Any) -> str:
    return getattr(getattr(variable, "_save_slice_info", None), "spec", "")


class Saver:
    """Adds ops that save and restore variables, and runs them.

    `sharded`, `restore_sequentially` and `write_version` are hints: it writes one tensor bundle.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = 2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if builder is not None:
            raise NotImplementedError("A Saver builds its own ops; `builder` is not supported.")
        if tf.executing_eagerly() and var_list is None and saver_def is None:
            raise RuntimeError(
                "When eager execution is enabled, `var_list` must list the variables."
            )
        self.saver_def = saver_def
        self._var_list, self._reshape, self._allow_empty = var_list, reshape, allow_empty
        self._name, self._filename = name, filename
        self._pad_step_number, self._relative = pad_step_number, save_relative_paths
        if saver_def is not None:
            max_to_keep, keep_checkpoint_every_n_hours = (
                saver_def.max_to_keep,
                saver_def.keep_checkpoint_every_n_hours,
            )
        self._limits = {
            "max_to_keep": max_to_keep or 0,
            "keep_checkpoint_every_n_hours": keep_checkpoint_every_n_hours,
        }
        self._retention = directory.Retention(max_to_keep, keep_checkpoint_every_n_hours)
        self._variables: dict[str, Any] = {}
        self._built = saver_def is not None
        if not defer_build:
            self.build()

    def build(self) -> None:
        """Add the ops, if the constructor was told to defer that."""
        if self._built:
            return
        listed = self._var_list
        if listed is None:
            keys = GraphKeys.GLOBAL_VARIABLES, GraphKeys.SAVEABLE_OBJECTS
            listed = [item for key in keys for item in get_collection(key)]
        self._variables, self._built = _by_name(listed), True
        if not self._variables and not self._allow_empty:
            raise ValueError("No variables to save.")
        if not self._variables or tf.executing_eagerly():
            return
        with tf.name_scope(self._name or "save"), tf.control_dependencies(None):
            default = placeholder_with_default(self._filename or "model", (), name="filename")
            prefix: Any = placeholder_with_default(default, (), name="Const")
            with tf.control_dependencies([self._save(prefix)]):
                saved = tf.identity(prefix, name="control_dependency")
            restored: Any = tf.group(self._restore(prefix), name="restore_all")
        self.saver_def = SaverDef(
            filename_tensor_name=prefix.name,
            save_tensor_name=saved.name,
            restore_op_name=restored.name,
            version=SaverDef.V2,
            **self._limits,
        )

    def _stored(self) -> list[tuple[Any, str, str, Any]]:
        """Each tensor to store: its owner, its name there, its key, and the tensor itself.

        A key may stand for a list of slices, and a table has two tensors.
        """
        return [
            (owner, part, key if part == VARIABLE_VALUE else key + part.removeprefix("table"), x)
            for key, item in self._variables.items()
            for owner in tf.nest.flatten(item)
            for part, x in _tensors_of(owner).items()
        ]

    def _save(self, prefix: Any) -> Any:
        owners, _, keys, tensors = zip(*self._stored(), strict=True)
        return raw.SaveV2(prefix, keys, [*map(_slice_spec, owners)], tensors)

    def _restore(self, prefix: Any) -> list[Any]:
        owners, parts, keys, tensors = zip(*self._stored(), strict=True)
        specs, types = [*map(_slice_spec, owners)], [tensor.dtype for tensor in tensors]
        values = raw.RestoreV2(prefix, keys, specs, dtypes=types)
        restored: dict[int, tuple[Any, dict[str, Any]]] = {}
        for owner, part, value in zip(owners, parts, values, strict=True):
            if part == VARIABLE_VALUE:  # All shapes are checked before anything is assigned.
                value = owner._checked(tf.reshape(value, owner.shape) if self._reshape else value)
            restored.setdefault(id(owner), (owner, {}))[1][part] = value
        return [owner._restore_from_tensors(found) for owner, found in restored.values()]

    def as_saver_def(self) -> Any:
        """The names of this Saver's ops, as a SaverDef."""
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        """The SaverDef, with `export_scope` taken off its names. None if they lie outside it."""
        if export_scope is None:
            return self.saver_def
        return _renamed(self.saver_def, f"{export_scope}/", "")

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> Saver:
        """A Saver for ops that the graph already has."""
        return Saver(saver_def=_renamed(saver_def, "", f"{import_scope}/" if import_scope else ""))

    @property
    def last_checkpoints(self) -> list[str]:
        """The prefixes of the checkpoints not yet deleted, the oldest first."""
        return list(self._retention.kept)

    def set_last_checkpoints_with_time(
        self, last_checkpoints_with_time: Sequence[tuple[str, float]]
    ) -> None:
        """Take over checkpoints, with their times, so that they are deleted in turn."""
        self._retention.kept = dict(last_checkpoints_with_time)

    def set_last_checkpoints(self, last_checkpoints: Sequence[str]) -> None:
        """Take over checkpoints, so that they are deleted in turn."""
        self._retention.kept = dict.fromkeys(last_checkpoints, time.time())

    def recover_last_checkpoints(self, checkpoint_paths: Sequence[str]) -> None:
        """Take over those of the checkpoints that exist."""
        found = [path for path in checkpoint_paths if os.path.exists(f"{path}.index")]
        self._retention.kept = {path: os.path.getmtime(f"{path}.index") for path in found}

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Write a checkpoint, by default with the graph beside it, and return its prefix."""
        if not self._built:
            raise RuntimeError("Call build() before save() if defer_build is set.")
        prefix = os.fsdecode(save_path)
        if global_step is not None:
            step = int(sess.run(global_step) if sess and tf.is_tensor(global_step) else global_step)
            prefix += f"-{step:08d}" if self._pad_step_number else f"-{step}"
        if self.saver_def is not None:
            sess.run(self.saver_def.save_tensor_name, {self.saver_def.filename_tensor_name: prefix})
        elif self._variables:
            self._save(prefix)
        else:
            return None
        if write_meta_graph and sess is not None:
            with sess.graph.as_default():
                self.export_meta_graph(
                    f"{prefix}.{meta_graph_suffix}",
                    strip_default_attrs=strip_default_attrs,
                    save_debug_info=save_debug_info,
                )
        if write_state:
            expired = self._retention.add(prefix)
            update_checkpoint_state(
                os.path.dirname(prefix),
                prefix,
                self.last_checkpoints,
                latest_filename,
                relative=self._relative,
            )
            for old in expired:
                remove_checkpoint(old, meta_graph_suffix)
        return prefix

    def export_meta_graph(self, filename: str | None = None, *args: Any, **kwargs: Any) -> Any:
        """The default graph and this Saver as a MetaGraphDef, written to `filename` if given."""
        names = (
            "collection_list",
            "as_text",
            "export_scope",
            "clear_devices",
            "clear_extraneous_savers",
        )
        kwargs |= dict(zip(names, args, strict=False))
        train: Any = tf.compat.v1.train  # Its meta graph module imports this one.
        return train.export_meta_graph(
            filename, saver_def=self.saver_def, graph=get_default_graph(), **kwargs
        )

    def restore(self, sess: Any, save_path: Any) -> None:
        """Load a checkpoint's values. If that fails, no variable is changed."""
        if self.saver_def is None and not self._variables:
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        prefix = os.fsdecode(save_path)
        if not checkpoint_exists(prefix):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {prefix}")
        if self.saver_def is None:
            self._restore(prefix)
            return
        target = sess.graph.get_operation_by_name(self.saver_def.restore_op_name)
        _check_restorable(target, prefix)
        sess.run(target, {self.saver_def.filename_tensor_name: prefix})


def _renamed(saver_def: Any, old: str, new: str) -> Any:
    copy = SaverDef.FromString(saver_def.SerializeToString())
    for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
        if not getattr(copy, field).startswith(old):
            return None
        setattr(copy, field, new + getattr(copy, field)[len(old) :])
    return copy


def _check_restorable(target: Any, prefix: str) -> None:
    """Find what would make the restore ops fail halfway, before any of them runs."""
    reader = open_checkpoint(prefix)
    nodes = Function("restore", target.graph, [], [], [target]).nodes
    reads_in_steps = sum(node.type == "RestoreV2" for node in nodes) > 1
    for node in (node for node in nodes if node.type in ("Assign", "AssignVariableOp")):
        variable, value = node.inputs
        while value.op.type == "Identity":
            value = value.op.inputs[0]
        texts = (
            [static_value(x) for x in value.op.inputs[1:]]
            if value.op.type == "RestoreV2"
            else [None]
        )
        if any(text is None for text in texts):
            continue
        key, spec = (text[value.value_index].decode() for text in texts)  # type: ignore[index]
        if reads_in_steps or key not in reader.shapes:
            reader.read(key)
        shape = (
            variable.contents.shape
            if variable.contents
            else variable.shape
            if node.type == "Assign"
            else TensorShape(None)
        )
        if reader.dtypes[key] is not value.dtype or not (
            spec or shape.is_compatible_with(reader.shapes[key])
        ):
            raise tf.errors.InvalidArgumentError.of(
                f"Restoring from checkpoint failed: {key} in {prefix} is {reader.dtypes[key].name} "
                f"of shape {reader.shapes[key]}, but must be {value.dtype.name} of shape {shape}."
            )


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Any) -> None:
    """Make variables start from a checkpoint's values.

    The map leads from a key to a variable or its name, or from `old_scope/` to `new_scope/`.
    """
    reader = tf.train.load_checkpoint(ckpt_dir_or_file)
    known = _by_name(get_collection(GraphKeys.GLOBAL_VARIABLES))
    pairs = []
    for key, target in (
        assignment_map.items() if isinstance(assignment_map, dict) else assignment_map
    ):
        if not isinstance(target, str) or target in known:
            pairs.append((key, known[target] if isinstance(target, str) else target))
        elif key.endswith("/"):
            old, new = key.lstrip("/"), target.lstrip("/")
            pairs += [
                (old + name[len(new) :], v) for name, v in known.items() if name.startswith(new)
            ]
        else:
            raise ValueError(
                f"There is no variable {target!r}, and the scope {key!r} lacks a final slash."
            )
    for key, variable in pairs:
        if key not in reader.shapes or not variable.shape.is_compatible_with(reader.shapes[key]):
            raise ValueError(f"{reader.prefix} has no tensor {key} of shape {variable.shape}.")
    for key, variable in pairs:
        (value,) = raw.RestoreV2(reader.prefix, [key], [""], dtypes=[variable.dtype])
        variable.initializer = variable.assign(value, read_value=False)
