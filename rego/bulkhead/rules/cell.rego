# METADATA
# description: The rules for a repo's own daemon, whose host is the repo's cell.
package bulkhead.rules.cell

import data.bulkhead.rules.common
import data.bulkhead.rules.container
import data.bulkhead.rules.logs
import data.bulkhead.rules.mounts
import data.bulkhead.rules.secrets

# METADATA
# description: The capabilities that every repo's containers may have.
capabilities := container.default_capabilities | {"IPC_LOCK", "SYS_NICE"}

deny contains violation if some violation in common.deny

deny contains violation if some violation in secrets.deny

deny contains violation if {
	input.operation == "ContainerCreate"
	some violation in union({
		container.runtime_beyond({"", "bulkhead"}),
		logs.beyond({"fluentd", "gelf", "syslog"}),
	})
}

deny contains violation if {
	input.operation in {"ContainerCreate", "VolumeCreate"}
	some violation in mounts.binds_beyond(array.concat(_bindable, input.repo.grants), _bind_hint)
}

deny contains {
	"rule": "remote-source",
	"message": "the daemon would fetch this build context by other means than HTTP",
	"hint": "clone it, and build from the folder",
} if {
	input.operation == "ImageBuild"
	not input.params.remote in {"", "client-session", "upload-request"}
	not regex.match(`^https?://`, input.params.remote)
}

# In a cell, the Docker socket's path leads to the proxy.
_bindable := [{"path": path, "read_only": false} | some path in [
	"/repo", "/run/docker.sock", "/var/run/docker.sock", "/run/secrets",
	"/etc/localtime", "/etc/timezone", "/usr/share/zoneinfo",
]]

default _bind_hint := "copy it into the repo's folder and bind it from /repo, or use a volume"

_bind_hint := sprintf(
	"move it into the repo's folder, or have root run: bulkhead repo grant --name %s --path PATH",
	[input.repo.name],
) if {
	input.repo.kind == "grand"
}
