# METADATA
# description: A new network is a local bridge.
package bulkhead.rules.networks

deny contains {
	"rule": "network-driver",
	"message": sprintf("the network driver %q attaches to the host's interfaces or to other hosts", [input.body.Driver]),
	"hint": "use the bridge driver",
} if {
	not input.body.Driver in {"", "bridge"}
}

deny contains {
	"rule": "network-driver",
	"message": "the network takes its settings from a plugin, a swarm or another network",
	"hint": "leave out the IPAM driver, --scope, --ingress, --config-only and --config-from",
} if {
	not _is_self_contained
}

_is_self_contained if {
	input.body.IPAM.Driver in {"", "default"}
	input.body.Scope in {"", "local"}
	input.body.ConfigFrom.Network == ""
	not input.body.ConfigOnly
	not input.body.Ingress
}
