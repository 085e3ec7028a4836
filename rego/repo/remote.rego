package bulkhead.repo

_member_operations contains name if some name in ["repo.tunnel", "repo.port"]

deny contains {
	"rule": "limited-key",
	"message": $"this SSH key may only use forks of {concat(", ", input.caller.forks_of)}",
	"hint": "Ask the user for a key that covers it",
} if {
	input.caller.limited_key
	not _within_the_key
}

_within_the_key if input.operation in ({"repo.list"} | _approval_reads)

_within_the_key if {
	input.repo.name in input.caller.forks_of
	input.operation in _harmless_operations
}

_within_the_key if {
	input.repo.kind == "fork"
	[lineage, _] := array.slice(split(input.repo.name, ":"), 0, 2)
	lineage in input.caller.forks_of
}
