package bulkhead.repo_test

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
	shared := {"private": true, "shared_with": ["members"]}
	_denials(_member, "term.connect", shared) == {"private"}
	_denials(_key("a"), "term.connect", shared) == {"private"}
	_denials(_member, "repo.diff", shared) == set()
	_denials(_member, "repo.fetch", shared) == set()
	_denials(_owner, "term.connect", shared) == set()
	_denials(_admin, "term.connect", shared) == set()
}
