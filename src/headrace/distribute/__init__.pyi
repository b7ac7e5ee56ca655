from . import cluster_resolver as cluster_resolver
from . import experimental as experimental
from ._context import (
    ReplicaContext as ReplicaContext,
    has_strategy as has_strategy,
    in_cross_replica_context as in_cross_replica_context,
)
from ._cross_device import (
    CrossDeviceOps as CrossDeviceOps,
    HierarchicalCopyAllReduce as HierarchicalCopyAllReduce,
    NcclAllReduce as NcclAllReduce,
    ReductionToOneDevice as ReductionToOneDevice,
)
from ._extended import StrategyExtended as StrategyExtended
from ._inputs import (
    DistributedDataset as DistributedDataset,
    DistributedIterator as DistributedIterator,
    InputContext as InputContext,
    InputOptions as InputOptions,
    InputReplicationMode as InputReplicationMode,
)
from ._strategies import (
    MirroredStrategy as MirroredStrategy,
    OneDeviceStrategy as OneDeviceStrategy,
    RunOptions as RunOptions,
    Strategy as Strategy,
    experimental_set_strategy as experimental_set_strategy,
    get_replica_context as get_replica_context,
    get_strategy as get_strategy,
)
from ._tpu import TPUStrategy as TPUStrategy
from ._values import DistributedValues as DistributedValues, ReduceOp as ReduceOp
from ._workers.strategy import MultiWorkerMirroredStrategy as MultiWorkerMirroredStrategy
