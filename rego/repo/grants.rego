package bulkhead.repo

# A container cannot make a setuid file on a grant. Whoever commands its Docker can, and would be root on the host.
deny contains {
	"rule": "setuid-grant",
	"message": $"only root may run or change code in a repo that can write to {path}, where the host honors setuid",
	"hint": $"Use sudo, or have root stop the repo and mount {path} with the option nosuid, also in /etc/fstab",
} if {
	input.caller.uid != 0
	not _runs_nothing_new
	some path in input.repo.setuid_grants
}

_runs_nothing_new if input.operation in _harmless_operations

_runs_nothing_new if {
	some prefix in ["repo.backup", "repo.checkpoint", "repo.secret.", "egress."]
	startswith(input.operation, prefix)
}

_runs_nothing_new if {
	input.operation in {
		"repo.up", "repo.down", "repo.forget", "repo.resize", "repo.close", "repo.export",
		"repo.delete", "repo.undelete", "repo.purge", "freeze", "thaw", "term.list", "term.end",
		"repo.report", "repo.tunnel", "mirror.create", "mirror.plan",
	}
}
