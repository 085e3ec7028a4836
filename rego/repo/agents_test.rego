package bulkhead.repo_test

import data.bulkhead.repo

_agent_of(person, repos) := object.union(person, {
	"agent": true,
	"agent_by": "marker CLAUDECODE",
	"override": {"state": "verified", "repos": repos},
})

test_an_agent_looks_at_and_forks_a_grand[operation] if {
	some operation in {"repo.list", "repo.status", "repo.fork"}
	_refusals(_agent_of(_root, []), operation, "grand", {}) == set()
}

test_an_override_opens_the_grand_that_it_names[operation] if {
	some operation in {"repo.up", "repo.down", "repo.env", "repo.docker", "term.connect"}
	_refusals(_agent_of(_root, []), operation, "fork", {}) == set()
	_asks(_agent_of(_root, ["shop2", "*"]), operation, "grand") == {"agent-on-grand"}
	_asks(_agent_of(_admin, ["shop"]), operation, "grand") == set()
	_refusals(_agent_of(_admin, ["shop"]), operation, "grand", {}) == set()
}

test_an_override_gives_no_right_that_the_user_lacks if {
	_refusals(_agent_of(_member, ["shop"]), "term.connect", "grand", {}) == {"grand-needs-admin"}
	_refusals(_agent_of(_stranger, ["shop"]), "repo.list", "", {}) == {"members-only"}
}

test_no_override_deletes_a_grand if {
	_refusals(_agent_of(_root, ["shop"]), "repo.delete", "grand", {}) == {"agent-on-grand"}
}

test_an_unlisted_operation_is_closed_to_agents if {
	_refusals(_agent_of(_root, ["shop"]), "some.day", "fork", {}) == {"people-only"}
	_refusals(_root, "some.day", "fork", {}) == set()
}

test_an_agent_of_root_grants_nothing if {
	_refusals(_agent_of(_root, []), "repo.create", "", {"scratch": true, "grant": ["/srv"]}) == {"grant-needs-root"}
}

test_the_signs_have_their_three_lists if {
	"CLAUDECODE" in repo.agent_signs.markers
	"claude" in repo.agent_signs.programs
	count(repo.agent_signs.uids) == 0
}
