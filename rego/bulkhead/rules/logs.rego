# METADATA
# description: Log drivers run inside the daemon, so they reach its sockets and files.
package bulkhead.rules.logs

_log := input.body.HostConfig.LogConfig

# METADATA
# description: Refuses all but the drivers that write files, and those in remote when they send over TCP or UDP.
beyond(remote) := {violation |
	not _stays_local
	not _goes_to_network(remote)
	violation := {
		"rule": "log-driver",
		"message": sprintf("with the log driver %q and these options, the daemon would connect to a socket", [_log.Type]),
		"hint": "use json-file, local or none, with options for size and rotation",
	}
}

_common_options := {
	"compress", "env", "env-regex", "labels", "labels-regex",
	"max-buffer-size", "max-file", "max-size", "mode", "tag",
}

_stays_local if {
	_is_local_or_default
	object.keys(_log.Config) - _common_options == set()
}

_is_local_or_default if _log.Type in {"", "json-file", "local", "none"}

_is_local_or_default if input.at_default.log_driver

_goes_to_network(remote) if {
	_log.Type in remote
	_has_network_address
}

_has_network_address if {
	address := object.get(_log.Config, concat("-", [_log.Type, "address"]), _default_address)
	regex.match(`^((tcp|udp|tcp\+tls|tls)://)?[\w.:\[\]-]+$`, address)
	every name, _ in _log.Config {
		not regex.match(`-tls-(ca-cert|cert|key)$`, name)
	}
}

# The other drivers default to a unix socket, or need an address.
default _default_address := ""

_default_address := "localhost" if _log.Type == "fluentd"
