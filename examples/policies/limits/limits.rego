# METADATA
# description: Each container has limits on memory, CPU and processes, and keeps them.
package bulkhead.docker

_flags := {"Memory": "--memory 512m", "NanoCpus": "--cpus 1", "PidsLimit": "--pids-limit 256"}

# METADATA
# entrypoint: true
deny contains {"rule": "limits", "message": sprintf("%s has no limit", [field]), "hint": sprintf("add %s", [flag])} if {
	input.operation == "ContainerCreate"
	some field, flag in _flags
	not _positive(input.body.HostConfig[field])
}

deny contains {"rule": "limits", "message": "an update may not lift a limit", "hint": "give a positive value"} if {
	input.operation == "ContainerUpdate"
	_lifts_a_limit
}

_positive(limit) if {
	is_number(limit)
	limit > 0
}

# In an update 0 changes nothing, except for PidsLimit, where null does that.
_lifts_a_limit if min([input.body.Memory, input.body.NanoCpus, input.body.CpuQuota]) < 0

_lifts_a_limit if {
	is_number(input.body.PidsLimit)
	input.body.PidsLimit <= 0
}
