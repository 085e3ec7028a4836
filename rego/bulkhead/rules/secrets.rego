# METADATA
# description: Refuses a secret's reference where nothing would swap it for its value.
package bulkhead.rules.secrets

deny contains {
	"rule": "secret-in-label",
	"message": sprintf("the secret %s is in the label %q, which Docker stores and shows", [key, name]),
	"hint": "give it to the program that needs it through its environment or a file secret",
} if {
	input.operation == "ContainerCreate"
	some name, value in input.body.Labels
	some key in _keys_in(value)
}

deny contains {
	"rule": "secret-in-build",
	"message": sprintf("the secret %s is in the build argument %q, and could end up in the image", [key, name]),
	"hint": "give it to the container when it runs, or build the image elsewhere",
} if {
	input.operation == "ImageBuild"
	some name, value in input.params.buildargs
	is_string(value)
	some key in _keys_in(value)
}

_keys_in(text) := {found[1] | some found in regex.find_all_string_submatch_n(`BULKHEAD_SECRET_(\w+)\.ref`, text, -1)}
