package bulkhead.repo

_approval_reads := {"approval.list", "approval.show", "approval.wait"}

_harmless_operations contains name if some name in _approval_reads

# Which requests a person may answer is up to the rules that asked.
_member_operations contains name if {
	not input.caller.agent
	some name in ["approval.grant", "approval.refuse", "approval.revoke"]
}
