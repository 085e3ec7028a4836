# METADATA
# description: The settings that both create and update take.
package bulkhead.rules.resources

# METADATA
# description: Where this request keeps them.
# scope: document
given := input.body.HostConfig if input.operation == "ContainerCreate"

given := input.body if input.operation == "ContainerUpdate"

deny contains {
	"rule": "device",
	"message": sprintf("%s reaches the host's devices", [field]),
	"hint": "drop --device, --gpus and the other device options (compose: devices, gpus, blkio_config)",
} if {
	some field in [
		"DeviceCgroupRules", "DeviceRequests", "BlkioWeightDevice",
		"BlkioDeviceReadBps", "BlkioDeviceWriteBps", "BlkioDeviceReadIOps", "BlkioDeviceWriteIOps",
	]
	count(given[field]) > 0
}

deny contains {
	"rule": "device",
	"message": sprintf("the device %q is the host's", [device.PathOnHost]),
	"hint": _device_hint(device.PathOnHost),
} if {
	some device in given.Devices
	not _is_granted(device.PathOnHost)
}

deny contains {
	"rule": "cgroup",
	"message": "CgroupParent leaves the limits that the container would be under",
	"hint": "drop --cgroup-parent (compose: cgroup_parent)",
} if {
	given.CgroupParent != ""
}

# A cell has no other devices than those granted, so a path with ".." leads to none.
_is_granted(path) if {
	some grant in input.repo.grants
	startswith(grant.path, "/dev/")
	startswith(concat("", [path, "/"]), concat("", [grant.path, "/"]))
}

_device_hint(path) := sprintf(
	"as root, add --grant %s to repo create, or for a repo that exists run: bulkhead repo grant --name %s --path %s",
	[path, input.repo.name, path],
) if {
	input.repo.kind == "grand"
} else := "drop --device (compose: devices)"
