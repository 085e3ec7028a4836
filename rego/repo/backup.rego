package bulkhead.repo

# No operation on backups is open to members, and so none to agents.
deny contains {
	"rule": "store-needs-root",
	"message": "only root, and never an agent, may restore, name a backup store or change what it keeps",
	"hint": "Ask a person to run this with sudo",
} if {
	_directs_backups
	not _is_root
}

_directs_backups if input.operation == "repo.restore"

_directs_backups if {
	input.operation in {"repo.backup", "repo.backup.list"}
	some name in ["to", "from", "keep"]
	input.params[name] != ""
}

_directs_backups if {
	input.operation == "repo.backup"
	some name in ["exclude_grant", "include_grant"]
	count(input.params[name]) > 0
}
