"""What Keras 2 (`tf_keras`) takes from TensorFlow besides `tf.__internal__`'s general tools."""

from __future__ import annotations

import contextlib
from typing import Any

import headrace as tf
from headrace._engine.core.state import current_scopes


class KerasModeKeys:
    TRAIN, TEST, PREDICT = "train", "test", "predict"


class _MadeBy(type):
    """Our datasets are all of one class, so these classes match by the op that made one."""

    op_type: str

    def __instancecheck__(cls, instance: Any) -> bool:
        return (getattr(instance, "_recipe", None) or [None])[0] == cls.op_type


globals().update(
    (f"_{name}", _MadeBy(f"_{name}", (), {"op_type": name}))
    for name in (
        "GeneratorDataset", "RangeDataset", "SparseTensorSliceDataset", "TensorDataset",
        "TensorSliceDataset",
    )
)  # fmt: skip


def offer_callback(*args: Any, **kwargs: Any) -> None:
    """Takes what Keras offers to parts of TensorFlow that headrace lacks, so nothing calls it."""


def variable_sync_on_read_context() -> contextlib.AbstractContextManager[None]:
    """A block in which reads combine the copies. They do outside replicas, and cannot inside."""
    replica = tf.distribute.get_replica_context()
    if replica is not None and replica.num_replicas_in_sync > 1:
        raise NotImplementedError(
            "A replica cannot read the total of a variable's copies. Read it outside strategy.run."
        )
    return contextlib.nullcontext()


def load_context(load_options: Any) -> contextlib.AbstractContextManager[None]:
    """Keras 2 announces its options, of which no loader here needs telling."""
    return contextlib.nullcontext()


def update_checkpoint_state(*args: Any, save_relative_paths: bool = False, **kwargs: Any) -> None:
    """Write a folder's list of checkpoints."""
    tf.compat.v1.train.update_checkpoint_state(*args, relative=save_relative_paths, **kwargs)


def get_name_scope() -> str:
    """The open name scope, without its final slash."""
    return current_scopes().name.removesuffix("/")


def get_device_name() -> str:
    """The device of the innermost `tf.device` block."""
    return next((d for d in reversed(current_scopes().devices) if isinstance(d, str)), "")


def get_config() -> Any:
    """The configuration of eager mode, as a ConfigProto."""
    from headrace._engine.formats import protos

    threads = tf.config.threading
    return protos.ConfigProto(
        allow_soft_placement=tf.config.get_soft_device_placement(),
        intra_op_parallelism_threads=threads.get_intra_op_parallelism_threads(),
        inter_op_parallelism_threads=threads.get_inter_op_parallelism_threads(),
    )


def execute_fn_for_device(device_branch_fns: Any, default_fn: Any, name: str = "") -> Any:
    """Call the CPU's version of a function, which every device can run."""
    return device_branch_fns.get("CPU", default_fn)()


def is_mixed_precision_graph_rewrite_enabled() -> bool:
    """False: there is no such rewrite."""
    return False


def TF_ListPluggablePhysicalDevices() -> list[Any]:
    """There are no device plug-ins."""
    return []
