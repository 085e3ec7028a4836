# METADATA
# description: The rules that every confining preset shares, each asked only about its own operations.
package bulkhead.rules.common

import data.bulkhead.rules.container
import data.bulkhead.rules.mounts
import data.bulkhead.rules.networks
import data.bulkhead.rules.resources

deny contains violation if {
	input.operation == "ContainerCreate"
	some violation in ((container.deny | resources.deny) | mounts.deny)
}

deny contains violation if {
	input.operation == "ContainerUpdate"
	some violation in resources.deny
}

deny contains violation if {
	input.operation == "VolumeCreate"
	some violation in mounts.deny
}

deny contains violation if {
	input.operation == "NetworkCreate"
	some violation in networks.deny
}

deny contains {
	"rule": "privileged",
	"message": "a privileged exec has every capability",
	"hint": "drop --privileged",
} if {
	input.operation == "ContainerExec"
	input.body.Privileged
}

deny contains {
	"rule": "top-arguments",
	"message": "these arguments would go to the host's ps",
	"hint": "use none, aux, -ef, or -o with a list of columns",
} if {
	input.operation == "ContainerTop"
	not regex.match(`^(|-?w*aux[wf]*|-e[fFl]*|-?(e|ax)?o ?[a-z%,]+)$`, input.params.ps_args)
}

deny contains {
	"rule": "top-arguments",
	"message": "with these arguments, ps would print the processes' environment",
	"hint": "use none, aux, -ef, or -o with other columns",
} if {
	input.operation == "ContainerTop"
	regex.match(`^e|environ`, input.params.ps_args)
}

deny contains {
	"rule": "cgroup",
	"message": "cgroupparent leaves the limits that the build would be under",
	"hint": "drop --cgroup-parent",
} if {
	input.operation == "ImageBuild"
	input.params.cgroupparent != ""
}

deny contains {
	"rule": "security-option",
	"message": "security options change the confinement of the build's steps",
	"hint": "drop --security-opt",
} if {
	input.operation == "ImageBuild"
	count(input.params.securityopt) > 0
}

# `docker inspect` tries every kind of object, and goes on to the next if it reads "not supported".
deny contains {
	"rule": "swarm",
	"message": "swarm is not supported here, since its tasks start without being judged",
	"hint": "use containers or compose",
} if {
	input.resource == "swarm"
}

deny contains {
	"rule": "plugin",
	"message": "plugins are not supported here, since they run with the daemon's rights",
	"hint": "use the built-in volume, network and log drivers",
} if {
	input.resource == "plugin"
}
