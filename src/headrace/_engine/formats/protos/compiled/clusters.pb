
clusters.proto
tensorflow"]
JobDef
name (	
tasks 2
TasksEntry,

TasksEntry
key (
value (	:8"

ClusterDef
job 2JobDef"1
CoordinatedJob
name (	
	num_tasks ("ã
CoordinationServiceConfig
service_type (	
service_leader (	
enable_health_check (&
cluster_register_timeout_in_ms (
heartbeat_timeout_in_ms (&
shutdown_barrier_timeout_in_ms (*
"agent_destruction_without_shutdown (
recoverable_jobs	 (	*
coordinated_job_list
 2CoordinatedJob*
"allow_new_incarnation_to_reconnect (
force_disable (.
&poll_for_error_from_service_at_startup (%
cluster_register_with_barrier ("Õ

RPCOptions$
use_rpc_for_inprocess_master (
compression_algorithm (	
compression_level (
cache_rpc_response (*
"disable_session_connection_sharing (
num_channels_per_target ("+
TaskDeviceFilters
device_filters (	"x
JobDeviceFilters
name (	
tasks 2
TasksEntry=

TasksEntry
key (
value 2TaskDeviceFilters:8"4
ClusterDeviceFilters
jobs 2JobDeviceFiltersbproto3