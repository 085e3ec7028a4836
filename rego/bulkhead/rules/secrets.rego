# METADATA
# description: Keeps a repo's secrets to the environment, the one place where a reference is swapped for its value.
package bulkhead.rules.secrets

deny contains {
	"rule": "secret-in-command",
	"message": sprintf("the secret %s is in %s, where its value would show in the host's ps", [key, place]),
	"hint": sprintf(
		"put `%[1]s: ${BULKHEAD_SECRET_%[1]s}` in the environment, and have the program read it there (in a shell: $$%[1]s)",
		[key],
	),
} if {
	input.operation in {"ContainerCreate", "ContainerExec"}
	some place, path in _commands
	some word in object.get(input.body, path, [])
	some key in _keys_in(word)
}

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

_commands := {"the command": ["Cmd"], "the entrypoint": ["Entrypoint"], "the healthcheck": ["Healthcheck", "Test"]}

_keys_in(text) := {found[1] | some found in regex.find_all_string_submatch_n(`BULKHEAD_SECRET_(\w+)\.ref`, text, -1)}
