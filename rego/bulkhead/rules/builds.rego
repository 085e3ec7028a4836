# METADATA
# description: What BuildKit can do to the host, and to the build cache that all tenants share.
package bulkhead.rules.builds

deny contains {
	"rule": "entitlement",
	"message": sprintf("the entitlement %q lets a build's steps reach the host", [name]),
	"hint": "drop --allow (compose: entitlements, privileged)",
} if {
	some name in input.build.entitlements
	name != "network.host"
}

deny contains {
	"rule": "host-network",
	"message": "the entitlement network.host lets a build's steps reach all that listens on the host",
	"hint": "drop --network host and --allow network.host (compose: network, entitlements)",
} if {
	"network.host" in input.build.entitlements
}

deny contains {
	"rule": "privileged",
	"message": "an insecure step has every capability and device",
	"hint": "drop --security=insecure from RUN",
} if {
	input.build.insecure
}

deny contains {
	"rule": "device",
	"message": sprintf("the device %q is the host's", [name]),
	"hint": "drop --device from RUN",
} if {
	some name in input.build.devices
}

deny contains {
	"rule": "remote-source",
	"message": sprintf("the daemon would fetch a %s source from the host's network", [input.build.source.type]),
	"hint": "download or clone it in a RUN step, or send it in the build's context",
} if {
	not input.build.source.type in {"", "oci-layout"}
}

deny contains {
	"rule": "image-load",
	"message": "an OCI layout says itself what its layers are, and the build cache would believe it",
	"hint": "push the image to a registry, and name it there",
} if {
	input.build.source.type == "oci-layout"
}

deny contains {
	"rule": "build-cache",
	"message": "an imported cache says what steps result in, and other tenants' builds would believe it",
	"hint": "drop --cache-from (compose: cache_from); the daemon keeps your own cache between builds",
} if {
	count(input.build.cache_imports) > 0
}

deny contains {
	"rule": "build-cache",
	"message": sprintf("the daemon would send a %s cache from the host's network", [cache.type]),
	"hint": "drop --cache-to (compose: cache_to), or use the type inline or local",
} if {
	some cache in input.build.cache_exports
	not cache.type in {"inline", "local"}
}
