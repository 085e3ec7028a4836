package bulkhead.presets.read_only_test

import data.bulkhead.presets.read_only

test_inspect_is_allowed_and_redacted if {
	read_only.allow with input as {"operation": "ContainerInspect"}
	read_only.redact == {"env", "commands"}
}

test_contents_and_changes_are_not[operation] if {
	some operation in ["ContainerLogs", "ContainerArchive", "ContainerAttachWebsocket", "ImageGet", "ContainerKill"]
	not read_only.allow with input as {"operation": operation}
}
