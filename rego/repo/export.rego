package bulkhead.repo

# repo.export is not open to members, and so not to agents.
deny contains {
	"rule": "secrets-need-root",
	"message": "only root, and never an agent, may export the values of secrets",
	"hint": "Leave out --with-secrets, or use sudo",
} if {
	input.operation == "repo.export"
	input.params.with_secrets
	not _is_root
}
