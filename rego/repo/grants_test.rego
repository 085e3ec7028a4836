package bulkhead.repo_test

import data.bulkhead.repo

_with_grants(caller, operation, paths) := {violation.rule | some violation in denied} if {
	shop := {"name": "shop", "kind": "grand", "setuid_grants": paths}
	denied := repo.deny with input as {"caller": caller, "operation": operation, "repo": shop, "params": {}}
}

test_only_root_runs_code_beside_a_setuid_grant[operation] if {
	some operation in {
		"repo.docker", "term.connect", "term.attach", "repo.sync",
		"repo.apply", "repo.reset", "agent.run", "a.new.one",
	}
	"setuid-grant" in _with_grants(_admin, operation, ["/srv"])
	not "setuid-grant" in _with_grants(_admin, operation, [])
	not "setuid-grant" in _with_grants(_root, operation, ["/srv"])
}

test_an_administrator_still_operates_it[operation] if {
	some operation in {
		"repo.fork", "repo.up", "repo.backup.verify", "repo.checkpoints",
		"repo.secret.set", "freeze", "repo.report",
	}
	_with_grants(_admin, operation, ["/srv"]) == set()
}
