package bulkhead.repo

_harmless_operations contains name if some name in ["repo.secret.list", "repo.secret.get"]

_member_operations contains name if some name in ["repo.secret.set", "repo.secret.unset"]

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
	some flag in ["has_fork_value", "fork_random", "fork_empty"]
	input.params[flag]
}
