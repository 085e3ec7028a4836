# METADATA
# description: Containers and execs run as a user other than root. Build steps are not covered.
package bulkhead.docker

# METADATA
# entrypoint: true
deny contains {"rule": "no-root", "message": "this could run as root", "hint": "add --user 1000 (compose: user)"} if {
	_chooses_user

	# A name is looked up in the image, which can give it the id 0.
	not regex.match(`^[1-9][0-9]{0,8}(:.+)?$`, input.body.User)
}

_chooses_user if input.operation == "ContainerCreate"

_chooses_user if {
	input.operation == "ContainerExec"
	input.body.User != "" # Without one, an exec has the container's.
}
