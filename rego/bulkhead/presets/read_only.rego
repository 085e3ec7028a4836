# METADATA
# description: Lists, inspects, events and statistics, with environment values and arguments hidden.
package bulkhead.presets.read_only

import data.bulkhead.rules.common

# METADATA
# entrypoint: true
allow if input.operation in {
	"SystemPing", "SystemPingHead", "SystemVersion", "SystemInfo", "SystemEvents", "SystemDataUsage",
	"ContainerList", "ContainerInspect", "ContainerStats", "ImageList", "ImageInspect",
	"NetworkList", "NetworkInspect", "VolumeList", "VolumeInspect",
}

deny contains violation if {
	input.resource in {"plugin", "swarm"}
	some violation in common.deny
}

redact contains name if some name in ["env", "commands"]

unmatched := {
	"rule": "read-only",
	"message": "this socket only lists, inspects, and reports events and statistics",
	"hint": "use a socket with more rights, or ask the operator for an allow rule",
}
