package bulkhead.repo

_member_operations contains "repo.preview"

_needs_the_owner if input.operation == "repo.preview"

# A link opens a fork's data to whoever gets it.
# Visits are judged as this operation too, with the link's maker as the caller.
deny contains {
	"rule": "preview-needs-person",
	"message": "only a person may make a preview link",
	"hint": $"Ask the user to run: bulkhead repo preview --name {input.repo.name} --port {input.params.port}",
} if {
	input.operation == "repo.preview"
	input.caller.agent
	not input.params.revoke
}
