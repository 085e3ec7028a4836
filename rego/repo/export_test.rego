package bulkhead.repo_test

test_only_root_exports_secrets if {
	_refusals(_root, "repo.export", "grand", {"with_secrets": true}) == set()
	_refusals(_admin, "repo.export", "grand", {"with_secrets": false}) == set()
	_refusals(_admin, "repo.export", "grand", {"with_secrets": true}) == {"secrets-need-root"}
	"secrets-need-root" in _refusals(_agent_of(_root, ["shop"]), "repo.export", "fork", {"with_secrets": true})
}
