package bulkhead.repo_test

_roots_agent := {"uid": 0, "groups": [], "agent": true, "agent_by": "CLAUDECODE"}

test_only_administrators_fork_the_past_of_a_grand if {
	past := {"at": "abc", "tag": "old"}
	_refusals(_admin, "repo.fork", "grand", past) == set()
	_refusals(_member, "repo.fork", "fork", past) == set()
	_refusals(_member, "repo.fork", "grand", past) == {"old-checkpoint-needs-admin"}
	_refusals(_roots_agent, "repo.fork", "grand", past) == {"old-checkpoint-needs-admin"}
}

test_only_root_destroys_a_way_back[operation] if {
	some operation in {"repo.purge", "repo.forget"}
	_refusals(_root, operation, "grand", {}) == set()
	_refusals(_admin, operation, "grand", {}) == {"way-back-needs-root"}
	"way-back-needs-root" in _refusals(_roots_agent, operation, "grand", {})
}

test_a_member_undoes_in_forks_only[operation] if {
	some operation in {"repo.checkpoint", "repo.reset", "repo.undelete"}
	_refusals(_member, operation, "fork", {}) == set()
	_refusals(_member, operation, "grand", {}) == {"grand-needs-admin"}
}

test_only_root_renames_what_is_no_fork if {
	_refusals(_admin, "repo.undelete", "grand", {"as": "other"}) == {"rename-needs-root"}
	_refusals(_root, "repo.undelete", "grand", {"as": "other"}) == set()
	_refusals(_member, "repo.undelete", "fork", {"as": "other"}) == set()
}
