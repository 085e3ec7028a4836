# METADATA
# description: The host's network and scheduler, which matter when the daemon runs in no cell.
package bulkhead.rules.host

import data.bulkhead.rules.resources

deny contains {
	"rule": "host-network",
	"message": "the host's network reaches all that listens on the host",
	"hint": "drop --network host (compose: network_mode; act: run it with --network bridge), and publish ports",
} if {
	"host" in _networks
}

deny contains {
	"rule": "publish-address",
	"message": sprintf("a port may not be published on %s", [binding.HostIp]),
	"hint": sprintf("leave the address out to get %s, or ask the operator for --publish-address", [_publish_address]),
} if {
	some binding in _bindings
	not binding.HostIp in {"", "127.0.0.1", "::1", _publish_address}
}

deny contains {
	"rule": "low-port",
	"message": sprintf("the host port %q is kept for the host's own services", [binding.HostPort]),
	"hint": "use a port from 1024 on, or none to get a free one",
} if {
	some binding in _bindings
	not _is_free_port(binding.HostPort)
}

deny contains {
	"rule": "network-option",
	"message": sprintf("the network option %q changes the host's interfaces or firewall", [name]),
	"hint": "leave it out (compose: driver_opts)",
} if {
	some name in _network_options
	not name in {"com.docker.network.driver.mtu", "com.docker.network.bridge.enable_icc"}
}

deny contains {
	"rule": "subnet",
	"message": "a chosen subnet could take over one of the host's routes",
	"hint": "let Docker choose it (compose: drop ipam), and reach containers by name",
} if {
	input.operation == "NetworkCreate"
	count(input.body.IPAM.Config) + count(input.body.IPAM.Options) > 0
}

deny contains {
	"rule": "host-priority",
	"message": sprintf("%s puts the container before the host's own processes", [name]),
	"hint": "leave it unset",
} if {
	some name in _priorities
}

_publish_address := input.tenancy.publish_address

_networks contains input.body.HostConfig.NetworkMode

_networks contains input.params.networkmode

_networks contains name if some name, _ in input.body.NetworkingConfig.EndpointsConfig

_bindings contains binding if {
	some bindings in input.body.HostConfig.PortBindings
	some binding in bindings
}

_is_free_port(port) if port in {"", "0"}

_is_free_port(port) if {
	regex.match(`^[1-9]\d{3,4}(-\d{4,5})?$`, port)
	to_number(split(port, "-")[0]) >= 1024
}

_network_options contains name if some name, _ in input.body.Options

_network_options contains name if some name, _ in input.body.EndpointConfig.DriverOpts

_network_options contains name if {
	some endpoint in input.body.NetworkingConfig.EndpointsConfig
	some name, _ in endpoint.DriverOpts
}

_priorities contains "a negative OomScoreAdj" if input.body.HostConfig.OomScoreAdj < 0

_priorities contains "OomKillDisable" if resources.given.OomKillDisable == true

_priorities contains "CpuRealtimeRuntime" if resources.given.CpuRealtimeRuntime != 0

_priorities contains sprintf("the ulimit %s", [limit.Name]) if {
	some limit in _ulimits
	upper(limit.Name) in {"NICE", "RTPRIO"} # As the daemon does it, which turns a dotless i into I.
}

_ulimits := input.params.ulimits if input.operation == "ImageBuild"

else := resources.given.Ulimits
