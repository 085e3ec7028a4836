package bulkhead.repo_test

import data.bulkhead.repo

_root := {"uid": 0, "groups": []}

_admin := {"uid": 1000, "groups": ["bulkhead-admin"]}

_member := {"uid": 1001, "groups": ["bulkhead"]}

_stranger := {"uid": 1002, "groups": []}

_refusals(caller, operation, kind, params) := {violation.rule | some violation in (denied | unmatched)} if {
	own := {"name": "shop", "kind": kind, "created_by": caller.uid}
	call := {"caller": caller, "operation": operation, "repo": own, "params": params}
	denied := repo.deny with input as call
	unmatched := {repo.unmatched | not repo.allow} with input as call
}

test_a_stranger_may_not_even_list if {
	_refusals(_stranger, "repo.list", "", {}) == {"members-only"}
	_refusals(_member, "repo.list", "", {}) == set()
}

test_a_member_may_fork_a_grand if _refusals(_member, "repo.fork", "grand", {}) == set()

test_a_member_touches_forks_only[operation] if {
	some operation in {"repo.up", "repo.down", "repo.env", "repo.delete", "repo.docker", "term.connect"}
	_refusals(_member, operation, "grand", {}) == {"grand-needs-admin"}
	_refusals(_member, operation, "fork", {}) == set()
	_refusals(_admin, operation, "grand", {}) == set()
}

test_a_member_creates_scratch_repos_only if {
	_refusals(_member, "repo.create", "", {"scratch": false, "grant": []}) == {"grand-needs-admin"}
	_refusals(_member, "repo.create", "", {"scratch": true, "grant": []}) == set()
}

test_a_new_operation_is_closed_to_members if {
	_refusals(_member, "shutdown", "", {}) == {"admins-only"}
	_refusals(_admin, "shutdown", "", {}) == set()
}

test_only_root_grants if {
	_refusals(_admin, "repo.grant", "grand", {}) == {"grant-needs-root"}
	_refusals(_admin, "repo.create", "", {"scratch": false, "grant": ["/srv"]}) == {"grant-needs-root"}
	_refusals(_root, "repo.grant", "grand", {}) == set()
}

test_only_root_handles_keys[operation] if {
	some operation in {"repo.key.export", "host-key.set", "host-key.export"}
	_refusals(_admin, operation, "grand", {}) == {"keys-need-root"}
	_refusals(_root, operation, "grand", {}) == set()
}

test_a_fork_gives_no_key if _refusals(_root, "repo.key.export", "fork", {}) == {"key-of-grand-only"}
