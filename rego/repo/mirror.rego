package bulkhead.repo

# No operation on mirrors is open to members, and so none to agents.
deny contains {
	"rule": "source-needs-root",
	"message": "only root, and never an agent, may name a folder, a Docker or a URL as a mirror's source",
	"hint": "Ask a person to run this with sudo",
} if {
	_names_a_source
	not _is_root
}

deny contains {
	"rule": "mirror-is-for-forks",
	"message": $"{input.repo.name} is a mirror, in which nobody works",
	"hint": _work_in_a_fork,
} if {
	input.repo.mirror
	not _suits_a_mirror
}

deny contains {
	"rule": "closed",
	"message": $"{input.repo.name} is closed to members and agents, who fork the mirror {input.repo.closed_for} instead",
	"hint": $"Work in a fork of that: bulkhead repo fork --parent {input.repo.closed_for} --tag work",
} if {
	input.repo.closed_for != ""
	not input.operation in {"repo.status", "repo.delete", "repo.down"}
	_reaches_a_member
}

_names_a_source if {
	input.operation in {"mirror.create", "mirror.plan"}
	input.params.from != ""
}

_names_a_source if {
	startswith(input.operation, "mirror.")
	count(input.params.database) > 0
}

_suits_a_mirror if input.operation in _harmless_operations

_suits_a_mirror if {
	input.operation in {
		"mirror.refresh", "repo.down", "repo.delete", "repo.undelete", "repo.purge", "repo.resize", "repo.key.export",
		"egress.limit", "repo.secret.set", "repo.secret.unset", "repo.secret.scan",
		"repo.secret.accept", "repo.secret.mask", "freeze", "thaw",
	}
}

_reaches_a_member if not _is_admin

_reaches_a_member if input.operation == "agent.run"

_reaches_a_member if input.params.for_agent
