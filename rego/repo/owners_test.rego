package bulkhead.repo_test

import data.bulkhead.repo

_fork_of_7 := {"name": "shop:a", "kind": "fork", "created_by": 7, "key": "", "shared_with": []}

_owner := object.union(_member, {"uid": 7})

_key(name) := object.union(_agent_of(_owner, []), {"limited_key": true, "forks_of": ["shop"], "key": name})

_denials(caller, operation, fork) := {violation.rule | some violation in denied} if {
	call := {"caller": caller, "operation": operation, "repo": object.union(_fork_of_7, fork), "params": {"purge": true}}
	denied := repo.deny with input as call
}

test_no_operation_reaches_the_fork_of_another[operation] if {
	some operation in repo._member_operations
	"not-yours" in _denials(_member, operation, {})
	"not-yours" in _denials(_member, operation, {"kind": "scratch"})
	not "not-yours" in _denials(_owner, operation, {})
	not "not-yours" in _denials(_admin, operation, {})
}

test_an_administrators_agent_is_a_member if _denials(_agent_of(_root, []), "term.connect", {}) == {"not-yours"}

test_sharing_opens_a_fork[principal] if {
	some principal in ["members", "user:1001", "group:50"]
	_denials(object.union(_member, {"gids": [40, 50]}), "term.connect", {"shared_with": [principal]}) == set()
}

test_sharing_with_others_opens_nothing if {
	others := {"shared_with": ["user:50", "group:1001"]}
	_denials(object.union(_member, {"gids": [40, 50]}), "term.connect", others) == {"not-yours"}
}

test_a_key_owns_its_own_forks_only if {
	_denials(_key("a"), "term.connect", {"key": "a"}) == set()
	_denials(_owner, "term.connect", {"key": "a"}) == set()
	_denials(_key("a"), "term.connect", {"key": "b"}) == {"not-yours"}
	_denials(_key("a"), "term.connect", {}) == {"not-yours"}
	_denials(_key("a"), "term.connect", {"shared_with": ["user:7"]}) == set()
}

test_only_the_owner_in_person_shares_or_purges[operation] if {
	some operation in {"repo.share", "repo.purge", "repo.delete"}
	_denials(_owner, operation, {}) == set()
	_denials(_member, operation, {"shared_with": ["members"]}) == {"owner-only"}
	_denials(_agent_of(_owner, []), operation, {}) == {"owner-only"}
}
