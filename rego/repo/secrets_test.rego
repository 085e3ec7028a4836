package bulkhead.repo_test

import data.bulkhead.repo

test_anyone_sees_the_names_of_a_grands_secrets[operation] if {
	some operation in {"repo.secret.list", "repo.secret.get"}
	_refusals(_member, operation, "grand", {}) == set()
	_refusals(_agent_of(_root, []), operation, "grand", {}) == set()
}

test_an_agent_changes_the_secrets_of_forks_only[operation] if {
	some operation in {"repo.secret.set", "repo.secret.unset", "repo.secret.lift", "repo.secret.scan"}
	_refusals(_agent_of(_root, []), operation, "fork", {}) == set()
	_refusals(_agent_of(_root, ["shop"]), operation, "grand", {}) == {"agent-on-grand"}
	_refusals(_member, operation, "grand", {}) == {"grand-needs-admin"}
}

test_only_a_person_masks_or_accepts[operation] if {
	some operation in {"repo.secret.mask", "repo.secret.accept"}
	"people-only" in _refusals(_agent_of(_root, ["shop"]), operation, "grand", {})
	_refusals(_admin, operation, "grand", {}) == set()
}

test_only_a_person_chooses_fork_values[flag] if {
	some flag in {"has_fork_value", "fork_random"}
	"people-decide-what-forks-get" in _refusals(_agent_of(_root, ["shop"]), "repo.secret.set", "grand", {flag: true})
	_refusals(_admin, "repo.secret.set", "grand", {flag: true}) == set()
}

test_only_an_administrator_lets_forks_inherit if {
	inherit := {"fork_inherit": true}
	_refusals(_member, "repo.secret.set", "fork", inherit) == {"administrators-share-real-values"}
	_refusals(_admin, "repo.secret.set", "grand", inherit) == set()
}

test_open_findings_stop_a_call_that_they_were_counted_for if {
	call := {"operation": "repo.fork", "caller": _agent_of(_root, []), "params": {}}
	count(repo.deny) == 1 with input as object.union(call, {"repo": {"name": "shop", "kind": "grand", "open_findings": 1}})
	count(repo.deny) == 0 with input as object.union(call, {"repo": {"name": "shop", "kind": "grand", "open_findings": 0}})
}
