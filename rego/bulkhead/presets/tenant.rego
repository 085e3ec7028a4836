# METADATA
# description: |
#   Docker and compose on a daemon that is shared with others and with the host. These rules
#   keep a tenant from the host; the proxy itself keeps it from what other tenants own.
package bulkhead.presets.tenant

import data.bulkhead.rules.builds
import data.bulkhead.rules.common
import data.bulkhead.rules.container
import data.bulkhead.rules.host
import data.bulkhead.rules.logs
import data.bulkhead.rules.mounts
import data.bulkhead.rules.shared_images

# METADATA
# entrypoint: true
allow if input.tenancy.enabled

unmatched := {
	"rule": "no-tenancy",
	"message": "the tenant preset needs a proxy that keeps tenants apart",
	"hint": "use it with `bulkhead proxy`",
}

deny contains violation if some violation in common.deny

deny contains violation if {
	input.operation == "ContainerCreate"
	some violation in union({
		container.capabilities_beyond(container.default_capabilities - {"MKNOD", "NET_RAW"}),
		container.security_options_beyond(set()),
		container.runtime_beyond({""}),
		logs.beyond(set()),
	})
}

deny contains violation if {
	input.operation in {"ContainerCreate", "VolumeCreate"}
	hint := "use a volume, or ask the operator for --allow-bind PATH"
	some violation in mounts.binds_beyond(input.tenancy.grants, hint)
}

deny contains violation if {
	input.operation in {"ContainerCreate", "ContainerUpdate", "NetworkCreate", "NetworkConnect", "ImageBuild"}
	some violation in host.deny
}

deny contains violation if {
	input.resource in {"build", "container", "image"}
	input.changes
	some violation in shared_images.deny
}

deny contains violation if {
	input.operation == "ImageBuild"
	some violation in builds.deny
}
