package bulkhead.repo_test

import data.bulkhead.repo

_mirror_denials(caller, operation, facts, params) := {violation.rule | some violation in denied} if {
	denied := repo.deny with input as {"caller": caller, "operation": operation, "repo": facts, "params": params}
}

test_only_root_names_an_outside_source[operation] if {
	some operation in {"mirror.create", "mirror.plan"}
	_refusals(_root, operation, "", {"from": "/srv/shop"}) == set()
	_refusals(_admin, operation, "", {"from": "/srv/shop"}) == {"source-needs-root"}
	_refusals(_admin, operation, "grand", {"from": ""}) == set()
	_refusals(_admin, operation, "grand", {"from": "", "database": ["db"]}) == {"source-needs-root"}
}

test_nobody_works_in_a_mirror if {
	facts := {"name": "copy", "kind": "grand", "mirror": true}
	_mirror_denials(_member, "repo.fork", facts, {}) == set()
	_mirror_denials(_admin, "mirror.refresh", facts, {}) == set()
	_mirror_denials(_admin, "freeze", facts, {}) == set()
	_mirror_denials(_root, "term.connect", facts, {}) == {"mirror-is-for-forks"}
}

test_a_closed_grand_is_for_administrators_in_person if {
	facts := {"name": "shop", "kind": "grand", "closed_for": "copy"}
	_mirror_denials(_admin, "repo.fork", facts, {}) == set()
	_mirror_denials(_member, "repo.status", facts, {}) == set()
	_mirror_denials(_member, "repo.fork", facts, {}) == {"closed"}
	_mirror_denials(_roots_agent, "repo.fork", facts, {}) == {"closed"}
	_mirror_denials(_admin, "repo.fork", facts, {"for_agent": true}) == {"closed"}
}
