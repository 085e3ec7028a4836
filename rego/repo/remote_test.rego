package bulkhead.repo_test

import data.bulkhead.repo

_limited := object.union(_agent_of(_root, []), {"limited_key": true, "forks_of": ["shop"]})

_beyond_the_key(operation, name, kind) if {
	call := {"caller": _limited, "operation": operation, "repo": {"name": name, "kind": kind}, "params": {"at": ""}}
	some violation in repo.deny with input as call
	violation.rule == "limited-key"
}

test_a_limited_key_covers_forks_of_its_repos if {
	not _beyond_the_key("repo.fork", "shop", "grand")
	not _beyond_the_key("term.connect", "shop:a:b", "fork")
	_beyond_the_key("term.connect", "shop", "scratch")
	_beyond_the_key("repo.fork", "shopping", "grand")
	_beyond_the_key("term.connect", "shopping:a", "fork")
	_beyond_the_key("repo.create", "", "")
}
