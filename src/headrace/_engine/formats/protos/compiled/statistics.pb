
statistics.proto
tensorflowtensors.proto"E
InterconnectLink
	device_id (
type (	
strength ("*

LocalLinks
link 2InterconnectLink"L
DeviceLocality
bus_id (
	numa_node (
links 2
LocalLinks"µ
DeviceAttributes
name (	
device_type (	
memory_limit (
locality 2DeviceLocality
incarnation (
physical_device_desc (	
xla_global_id ("£
AllocationDescription
requested_bytes (
allocated_bytes (
allocator_name (	
allocation_id (
has_single_reference (
ptr ("~
TensorDescription
dtype 2DataType
shape 2TensorShapeProto3
allocation_description 2AllocationDescription"=
AllocationRecord
alloc_micros (
alloc_bytes ("¶
AllocatorMemoryUsed
allocator_name (	
total_bytes (

peak_bytes (

live_bytes (
allocator_bytes_in_use (*
allocation_records 2AllocationRecord"G

NodeOutput
slot (+
tensor_description 2TensorDescription"à
MemoryStats
temp_memory_size (
device_temp_memory_size (
persistent_memory_size (%
device_persistent_memory_size (#
persistent_tensor_alloc_ids (*
"device_persistent_tensor_alloc_ids ("æ
NodeExecStats
	node_name (	
all_start_micros (
op_start_rel_micros (
op_end_rel_micros (
all_end_rel_micros (!
memory 2AllocatorMemoryUsed
output 2
NodeOutput
timeline_label (	
scheduled_micros	 (
	thread_id
 (.
referenced_tensor 2AllocationDescription
memory_stats 2MemoryStats
all_start_nanos (
op_start_rel_nanos (
op_end_rel_nanos (
all_end_rel_nanos (
scheduled_nanos ("œ
DeviceStepStats
device (	

node_stats 2NodeExecStats$
thread_names 2ThreadNamesEntry2
ThreadNamesEntry
key (
value (	:8"-
	StepStats 
	dev_stats 2DeviceStepStats"«
CostGraphDef
node 2Node
cost 2AggregatedCost¹
Node
name (	
device (	

id (

input_info 2	InputInfo
output_info 2
OutputInfo
temporary_memory_size (
is_final (
control_input (
compute_cost	 (
host_temp_memory_size
 (
device_temp_memory_size (
persistent_memory_size (
compute_time (
memory_time (%
device_persistent_memory_size (

inaccurate (;
	InputInfo
preceding_node (
preceding_port (j

OutputInfo
size (
alias_input_port (
shape 2TensorShapeProto
dtype 2DataType1
AggregatedCost
cost (
	dimension (	bproto3