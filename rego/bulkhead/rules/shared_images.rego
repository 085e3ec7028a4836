# METADATA
# description: The ways of making an image that the proxy cannot see into, and so cannot give an owner.
package bulkhead.rules.shared_images

deny contains {
	"rule": "buildkit",
	"message": "BuildKit works through a tunnel that cannot be judged, so it is off on a shared daemon",
	"hint": "build with DOCKER_BUILDKIT=0, or in a scratch repo (bulkhead repo create --scratch), which confines BuildKit",
} if {
	_uses_buildkit
}

deny contains {
	"rule": "remote-source",
	"message": "the daemon would download this from the host's network",
	"hint": "download it yourself, and send the folder or file",
} if {
	_has_remote_source
}

deny contains {
	"rule": "image-load",
	"message": "a loaded archive names its own tags, and could replace another's",
	"hint": "pull the image, build it, or use docker import",
} if {
	input.operation == "ImageLoad"
}

_uses_buildkit if input.operation in {"Grpc", "Session", "BuildCancel"}

_uses_buildkit if {
	input.operation == "ImageBuild"
	not input.params.version in {"", "1"}
}

_uses_buildkit if {
	input.operation == "ImageBuild"
	[input.params.session, input.params.outputs] != ["", []]
}

# Refused its tunnel, buildx shows nothing of why, and tries to run BuildKit in a privileged container.
_uses_buildkit if {
	input.operation in {"ImageCreate", "ContainerCreate"}
	input.image.repository == "moby/buildkit"
}

_has_remote_source if {
	input.operation == "ImageBuild"
	not _uses_buildkit
	input.params.remote != ""
}

_has_remote_source if {
	input.operation == "ImageCreate"
	not input.params.fromSrc in {"", "-"}
}
