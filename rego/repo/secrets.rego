package bulkhead.repo

_harmless_operations contains name if some name in ["repo.secret.list", "repo.secret.get"]

# repo.secret.mask and repo.secret.accept are in neither set, and so for administrators who are people.
_member_operations contains name if {
	some name in ["repo.secret.set", "repo.secret.unset", "repo.secret.lift", "repo.secret.scan"]
}

# The daemon counts these for an agent's call on a fork, and for a call that starts an agent or makes its fork.
deny contains {
	"rule": "open-findings",
	"message": concat("", [
		$"{input.repo.name} holds likely credentials that no stand-in can replace ({input.repo.open_findings} open), ",
		"so only a person can fork it or work in its forks",
	]),
	"hint": $"Ask a person to remove, mask or accept each: bulkhead repo secret scan --name {input.repo.name}",
} if {
	input.repo.open_findings > 0
}

deny contains {
	"rule": "administrators-share-real-values",
	"message": $"only an administrator lets the forks of {input.repo.name} have a real value",
	"hint": "Ask an administrator to run this command",
} if {
	input.operation == "repo.secret.set"
	input.params.fork_inherit
	not _is_admin
}

deny contains {
	"rule": "people-decide-what-forks-get",
	"message": $"only a person decides what the forks of {input.repo.name} get of its secrets",
	"hint": "Ask a person to run this command, or set a secret on your own fork",
} if {
	input.caller.agent
	input.repo.kind == "grand"
	_decides_for_forks
}

_decides_for_forks if {
	input.operation == "repo.secret.set"
	some flag in ["has_fork_value", "fork_stand_in", "fork_random", "fork_empty", "fork_inherit"]
	input.params[flag]
}
