from headrace.compat.v1.tpu._computations import *
from headrace.compat.v1.tpu._optimizer import *
from headrace.distribute._tpu import ExperimentalTPUStrategy as TPUStrategy
from headrace.tpu._system import initialize_tpu_system as initialize_tpu_system
from headrace.tpu._topology import DeviceAssignment as DeviceAssignment, Topology as Topology
