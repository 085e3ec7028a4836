package bulkhead.repo

_harmless_operations contains "repo.checkpoints"

_member_operations contains name if {
	some name in ["repo.checkpoint", "repo.forget", "repo.reset", "repo.undelete", "repo.purge", "repo.renew"]
}

deny contains {
	"rule": "old-checkpoint-needs-admin",
	"message": "only an administrator, in person, may fork a grand's checkpoint: it may hold secrets since taken out",
	"hint": $"Fork it as it is now: bulkhead repo fork --parent {input.repo.name} --tag {input.params.tag}",
} if {
	input.operation == "repo.fork"
	input.params.at != ""
	input.repo.kind == "grand"
	not _is_admin
}

deny contains {
	"rule": "recovered-needs-admin",
	"message": $"only an administrator, in person, may fork {input.repo.name}: it has lost its name, and so its policy",
	"hint": "Ask a person to give it its name back",
} if {
	input.operation == "repo.fork"
	input.repo.kind == "grand"
	regex.match(`^recovered-[0-9a-f-]{36}$`, input.repo.name)
	not _is_admin
}

deny contains {
	"rule": "way-back-needs-root",
	"message": "only root, and never an agent, may destroy a way back early",
	"hint": "Leave it to expire, or ask a person to run this with sudo",
} if {
	_destroys_a_way_back
	not _is_root
}

deny contains {
	"rule": "rename-needs-root",
	"message": "policy follows a repo's name, so only root may bring one back under another",
	"hint": "Free its own name, or ask a person to run this with sudo",
} if {
	input.operation == "repo.undelete"
	input.params["as"] != ""
	input.repo.kind != "fork"
	not _is_root
}

_destroys_a_way_back if {
	input.operation in {"repo.purge", "repo.forget"}
	not _has_an_owner
	input.repo.name != ""
}
