"""The parts of `tf.distribute` that TensorFlow calls experimental."""

from types import SimpleNamespace as _Namespace

from headrace.distribute._strategies import CentralStorageStrategy, ValueContext
from headrace.distribute._tpu import ExperimentalTPUStrategy
from headrace.distribute._workers.options import (
    CollectiveHints,
    CommunicationImplementation,
    CommunicationOptions,
)
from headrace.distribute._workers.strategy import ExperimentalMultiWorkerMirroredStrategy

__all__ = [
    "CentralStorageStrategy", "CollectiveCommunication", "CollectiveHints",
    "CommunicationImplementation", "CommunicationOptions", "MultiWorkerMirroredStrategy",
    "TPUStrategy", "ValueContext",
]  # fmt: skip

CollectiveCommunication = CommunicationImplementation
MultiWorkerMirroredStrategy = ExperimentalMultiWorkerMirroredStrategy
TPUStrategy = ExperimentalTPUStrategy
# Keras 2 asks whether a result is a RemoteValue. Only a coordinator of parameter servers makes one.
coordinator = _Namespace(RemoteValue=type("RemoteValue", (), {}))
