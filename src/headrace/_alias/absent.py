"""Classes of features that headrace lacks, which libraries name when they are imported.

Nothing is an instance of one: making one, or one of a subclass, raises.
"""

from __future__ import annotations

from typing import Any


def _absent(name: str, reason: str) -> Any:
    def refuse(cls: type, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{cls.__name__} is not available: {reason}.")

    return type(name, (), {"__new__": refuse, "__doc__": f"Not available: {reason}."})


_SERVERS = "headrace has no parameter servers. Use another strategy of tf.distribute"
_DTENSOR = "headrace has no DTensor. Use tf.distribute"
_COLUMNS = "headrace has no feature columns. Use Keras's preprocessing layers"

ShardedVariable = _absent("ShardedVariable", _SERVERS)
SyncReplicasOptimizer = _absent("SyncReplicasOptimizer", _SERVERS)
DTensorDataset = _absent("DTensorDataset", _DTENSOR)
DVariable = _absent("DVariable", _DTENSOR)
DenseColumn = _absent("DenseColumn", _COLUMNS)
FeatureColumn = _absent("FeatureColumn", _COLUMNS)
SequenceDenseColumn = _absent("SequenceDenseColumn", _COLUMNS)
StateManager = _absent("StateManager", _COLUMNS)
Transformer = _absent("Transformer", "headrace's AutoGraph has no source transformers to build on")
CheckpointInitialValueCallable = _absent(
    "CheckpointInitialValueCallable", "headrace restores a variable once it exists"
)
