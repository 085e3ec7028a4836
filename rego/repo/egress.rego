package bulkhead.repo

_member_operations contains name if some name in ["egress.allow", "egress.deny"]

_harmless_operations contains "egress.log"

deny contains {
	"rule": "egress-ceiling",
	"message": $"{concat(", ", input.egress.past_ceiling)} is past the ceiling that the operator set",
	"hint": "An administrator can raise it: bulkhead egress limit --help",
} if {
	count(input.egress.past_ceiling) > 0
}

deny contains {
	"rule": "egress-address-needs-admin",
	"message": $"only root and the group bulkhead-admin may allow an address, such as {input.egress.addresses[0]}",
	"hint": $"{_egress_first_step}ask an administrator to run: {input.egress.command}",
} if {
	not _is_admin
	not input.caller.agent
	count(input.egress.addresses) > 0
}

ask contains {
	"rule": "egress-needs-person",
	"message": $"an agent cannot go past the default egress, and {concat(", ", input.egress.past_default)} is past it",
	"target": concat(" ", input.egress.past_default),
	"approver": _egress_approver,
} if {
	input.caller.agent
	count(input.egress.past_default) > 0
	count(input.egress.past_ceiling) == 0
}

default _egress_approver := "admin"

_egress_approver := "asker" if count(input.egress.addresses) == 0

default _egress_first_step := "Make the repo without it, then "

_egress_first_step := "To go on, " if input.operation == "egress.allow"
