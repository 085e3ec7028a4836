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
		"Devices", "DeviceCgroupRules", "DeviceRequests", "BlkioWeightDevice",
		"BlkioDeviceReadBps", "BlkioDeviceWriteBps", "BlkioDeviceReadIOps", "BlkioDeviceWriteIOps",
	]
	count(given[field]) > 0
}

deny contains {
	"rule": "cgroup",
	"message": "CgroupParent leaves the limits that the container would be under",
	"hint": "drop --cgroup-parent (compose: cgroup_parent)",
} if {
	given.CgroupParent != ""
}
