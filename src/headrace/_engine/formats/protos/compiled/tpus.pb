

tpus.prototensorflow.tpu"t
TopologyProto

mesh_shape (
	num_tasks ( 
num_tpu_devices_per_task (
device_coordinates (bproto3