package bulkhead.repo

_member_operations contains name if some name in ["repo.diff", "repo.report", "repo.fetch"]

_member_operations contains "repo.apply" if input.caller.agent

ask contains {
	"rule": "apply-needs-person",
	"message": $"an agent cannot carry the changes of {input.repo.name} to {input.repo.parent} by itself",
	"target": json.marshal(object.filter(object.get(input, "params", {}), ["digest", "path", "rehearse"])),
} if {
	input.operation == "repo.apply"
	input.caller.agent
}
