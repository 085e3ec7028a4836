package bulkhead.repo_test

import data.bulkhead.repo

_asks(caller, operation, kind) := {ask.rule | some ask in asks} if {
	facts := {"name": "shop", "parent": "old", "kind": kind}
	asks := repo.ask with input as {"caller": caller, "operation": operation, "repo": facts}
}

test_an_agent_never_answers[operation] if {
	some operation in {"approval.grant", "approval.refuse", "approval.revoke"}
	_refusals(_agent_of(_root, []), operation, "", {}) == {"people-only"}
	_refusals(_member, operation, "", {}) == set()
}

test_a_sandbox_may_wait if _refusals(_in_sandbox_of("shop:try"), "approval.wait", "", {}) == set()

test_an_agents_apply_asks if {
	_asks(_agent_of(_root, []), "repo.apply", "fork") == {"apply-needs-person"}
	_refusals(_agent_of(_root, []), "repo.apply", "fork", {}) == set()
	_asks(_root, "repo.apply", "fork") == set()
	_refusals(_member, "repo.apply", "fork", {}) == {"admins-only"}
}

test_no_approval_deletes_a_grand if _asks(_agent_of(_root, []), "repo.delete", "grand") == set()

test_only_an_administrator_approves_an_address if {
	call := {"caller": _agent_of(_member, []), "operation": "egress.allow"}
	name := {"past_default": ["example.com"], "past_ceiling": [], "addresses": []}
	{ask.approver | some ask in repo.ask} == {"asker"} with input as object.union(call, {"egress": name})
	address := {"past_default": ["192.0.2.2"], "past_ceiling": [], "addresses": ["192.0.2.2"]}
	{ask.approver | some ask in repo.ask} == {"admin"} with input as object.union(call, {"egress": address})
}
