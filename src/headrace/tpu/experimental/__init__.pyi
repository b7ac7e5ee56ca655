from headrace.tpu._system import (
    TPUSystemMetadata as TPUSystemMetadata,
    initialize_tpu_system as initialize_tpu_system,
    shutdown_tpu_system as shutdown_tpu_system,
)
from headrace.tpu._topology import (
    DeviceAssignment as DeviceAssignment,
    DeviceOrderMode as DeviceOrderMode,
    Topology as Topology,
)
