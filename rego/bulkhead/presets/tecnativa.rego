# METADATA
# description: >-
#   The switches of Tecnativa's docker-socket-proxy. data.tecnativa holds those
#   that are set, each as true or false.
package bulkhead.presets.tecnativa

# METADATA
# entrypoint: true
allow if {
	_method_passes
	_is_opened
}

unmatched := {
	"rule": "tecnativa",
	"message": "the proxy's variables do not open this",
	"hint": sprintf("ask the operator to set %s", [concat(" and ", _missing)]),
}

_missing contains "POST=1" if not _method_passes

_missing contains $"{_section}=1" if not _is_opened

_is_opened if {
	some variable in _opened_by
	_is_on(variable)
}

_is_on(variable) if data.tecnativa[variable] == true

_is_on(variable) if {
	variable in {"EVENTS", "PING", "VERSION"}
	not data.tecnativa[variable] == false
}

_method_passes if _is_on("POST")

# These three are POSTs that change nothing. Attaching by WebSocket is a GET that does, so it needs POST here.
_method_passes if {
	not input.changes
	not input.operation in {"ContainerResize", "ContainerWait", "ExecResize"}
}

_opened_by contains _section

_opened_by contains variable if {
	regex.match(`^[a-zA-Z0-9_.-]+$`, input.name)
	some variable in _shortcuts[input.operation]
}

_shortcuts := {
	"ContainerStart": ["ALLOW_START"],
	"ContainerStop": ["ALLOW_STOP", "ALLOW_RESTARTS"],
	"ContainerRestart": ["ALLOW_RESTARTS"],
	"ContainerKill": ["ALLOW_RESTARTS"],
	"ContainerPause": ["ALLOW_PAUSE"],
	"ContainerUnpause": ["ALLOW_UNPAUSE"],
}

# The variable that is named after the first part of the path.
_section := _by_operation[input.operation]

_section := _by_resource[input.resource] if not _by_operation[input.operation]

_section := variable if {
	input.resource == "swarm"
	some prefix, variable in _by_swarm_prefix
	startswith(input.operation, prefix)
}

_by_operation := {
	"SystemPing": "PING", "SystemPingHead": "PING", "SystemVersion": "VERSION", "SystemInfo": "INFO",
	"SystemEvents": "EVENTS", "SystemDataUsage": "SYSTEM", "SystemAuth": "AUTH", "ImageCommit": "COMMIT",
	"ImageSearch": "IMAGES", "DistributionInspect": "DISTRIBUTION", "Grpc": "GRPC", "Session": "SESSION",
}

_by_resource := {
	"container": "CONTAINERS", "exec": "EXEC", "image": "IMAGES", "build": "BUILD",
	"volume": "VOLUMES", "network": "NETWORKS", "plugin": "PLUGINS",
}

_by_swarm_prefix := {
	"Swarm": "SWARM", "Node": "NODES", "Service": "SERVICES", "Task": "TASKS",
	"Secret": "SECRETS", "Config": "CONFIGS", "Volume": "VOLUMES",
}
