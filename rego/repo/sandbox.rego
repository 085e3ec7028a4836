package bulkhead.repo

_member_operations contains "agent.run"

# What `bulkhead` may ask about the repo in whose sandbox it runs.
_sandbox_operations contains name if {
	some name in [
		"repo.status", "repo.up", "repo.checkpoint", "repo.checkpoints", "repo.diff", "repo.report",
		"repo.secret.list", "repo.secret.get", "repo.apply", "egress.log", "egress.allow",
	]
}

_confined if input.caller.confined_to != ""

_within_the_sandbox if input.operation in ({"repo.list"} | _approval_reads)

_within_the_sandbox if {
	input.repo.name == input.caller.confined_to
	input.repo.kind != "grand"
	input.operation in _sandbox_operations
}

deny contains {
	"rule": "confined",
	"message": concat(", ", [
		$"in this sandbox, bulkhead reaches only {input.caller.confined_to}",
		"if it is not a grand, and cannot stop, reset or copy it",
	]),
	"hint": "Ask the user to run this outside the sandbox",
} if {
	_confined
	not _within_the_sandbox
}

# Whoever can write to a repo can have its agent run anything, with the login that the agent was given.
deny contains {
	"rule": "private",
	"message": $"{input.repo.name} belongs to uid {input.repo.created_by}, and an agent's login is for one user only",
	"hint": _work_in_a_fork,
} if {
	_meets_a_login
	_is_shared_with_caller
	not _is_owner
	not _is_admin
}

_meets_a_login if input.operation == "agent.run"

_meets_a_login if {
	input.repo.private
	not input.operation in _harmless_operations
	not input.operation in {"repo.diff", "repo.report", "repo.fetch"}
}
