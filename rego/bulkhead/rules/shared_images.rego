# METADATA
# description: The ways of making an image that the proxy cannot see into, and so cannot give an owner.
package bulkhead.rules.shared_images

deny contains {
	"rule": "buildkit",
	"message": "this client starts BuildKit in a way that the proxy cannot judge",
	"hint": "use docker buildx build or Docker 23 or later, or set DOCKER_BUILDKIT=0",
} if {
	_hides_build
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

_hides_build if input.operation == "BuildCancel"

_hides_build if {
	input.operation == "ImageBuild"
	not input.build.grpc
	not input.params.version in {"", "1"}
}

_hides_build if {
	input.operation == "ImageBuild"
	[input.params.session, input.params.outputs] != ["", []]
}

_has_remote_source if {
	input.operation == "ImageBuild"
	not _hides_build
	input.params.remote != ""
}

_has_remote_source if {
	input.operation == "ImageCreate"
	not input.params.fromSrc in {"", "-"}
}
