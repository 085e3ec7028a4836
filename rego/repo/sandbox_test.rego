package bulkhead.repo_test

import data.bulkhead.repo

_in_sandbox_of(name) := object.union(_agent_of(_root, []), {"confined_to": name})

test_a_sandbox_reaches_its_own_repo_only if {
	_refusals(_in_sandbox_of("shop"), "repo.status", "fork", {}) == set()
	_refusals(_in_sandbox_of("blog"), "repo.status", "fork", {}) == {"confined"}
	_refusals(_in_sandbox_of("blog"), "term.connect", "grand", {}) == {"confined"}
	_refusals(_in_sandbox_of("shop"), "repo.fork", "fork", {}) == {"confined"}
}

test_no_override_runs_an_agent_in_a_grand if {
	_refusals(_agent_of(_root, ["shop"]), "agent.run", "grand", {}) == {"agent-on-grand"}
}

test_a_private_fork_is_for_its_creator_and_administrators if {
	call := {"operation": "term.connect", "repo": {"name": "shop:a", "kind": "fork", "private": true, "created_by": 7}}
	count(repo.deny) == 1 with input as object.union(call, {"caller": _member})
	count(repo.deny) == 0 with input as object.union(call, {"caller": object.union(_member, {"uid": 7})})
	count(repo.deny) == 0 with input as object.union(call, {"caller": _admin})
}
