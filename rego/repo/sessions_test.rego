package bulkhead.repo_test

import data.bulkhead.repo

_session_refusals(caller, session) := {violation.rule | some violation in refusals} if {
	refusals := repo.deny with input as {
		"operation": "term.attach", "caller": caller, "session": object.union({"id": "s"}, session),
		"repo": {"name": "shop:a", "kind": "fork", "created_by": caller.uid},
	}
}

test_a_session_is_for_the_one_who_started_it if {
	person := {"uid": 1000, "groups": ["bulkhead"]}
	_session_refusals(person, {"uid": 1000, "agent": false}) == set()
	_session_refusals(person, {"uid": 1000, "agent": true}) == set()
	agent := object.union(person, {"agent": true})
	_session_refusals(agent, {"uid": 1000, "agent": true}) == set()
	_session_refusals(agent, {"uid": 1000, "agent": false}) == {"session-of-a-person"}
	_session_refusals(person, {"uid": 1001, "agent": true}) == {"session-of-another"}
	_session_refusals({"uid": 0}, {"uid": 1001, "agent": false}) == set()
}

test_a_limited_key_enters_only_its_own_sessions if {
	key := {"uid": 1000, "groups": ["bulkhead"], "agent": true, "limited_key": true, "key": "a", "forks_of": ["shop"]}
	not "session-of-another" in _session_refusals(key, {"uid": 1000, "agent": true, "key": "a"})
	"session-of-another" in _session_refusals(key, {"uid": 1000, "agent": true, "key": "b"})
}

test_an_agent_leaves_nothing_running_in_a_grand if {
	call := {"operation": "term.connect", "caller": {"uid": 0, "agent": true}, "repo": {"name": "shop", "kind": "grand"}}
	repo.deny == set() with input as object.union(call, {"params": {"detach": false}})
	some violation in repo.deny with input as object.union(call, {"params": {"detach": true}})
	violation.rule == "agent-on-grand"
}
