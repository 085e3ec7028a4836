# METADATA
# description: In production, whatever reaches the database's container or its volume needs a second person's approval.
package bulkhead.docker

_protected_labels := {"com.docker.compose.service": "db", "com.docker.compose.volume": "data"}

# These neither change the database nor show its data.
_harmless := {
	"ContainerInspect", "ContainerLogs", "ContainerStats", "ContainerWait", "ContainerResize",
	"ContainerArchiveInfo", "ExecInspect", "ExecResize", "VolumeInspect",
}

# METADATA
# entrypoint: true
ask contains {
	"rule": "database",
	"message": "the database needs approval",
	"target": "database",
	"approver": "other-admin",
} if {
	not input.operation in _harmless
	input.repo.kind != "fork"
	some touched in input.touches
	some label, value in _protected_labels
	touched.labels[label] == value
}
